"""The words by which logs name their columns and their events."""

import re

from aghe.io.tables.text import value_key


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Titles of columns.
RATING = _words("rating ratings stars star overall bewertung sterne calificacion valoracion nota")
VOTE = _words("vote votes voted thumb thumbs like liked likes upvote upvoted recommended recommend reaction feedback")
CLICK = _words("click clicked label")
AMOUNT = _words("quantity qty units amount count counts plays playcount visits menge anzahl cantidad quantite")
DURATION = _words("seconds minutes hours duration playtime dwell time")
UNDONE = _words("returned return refunded refund disliked dislike hate rejected")
CANCELLED = _words("cancelled canceled skipped")
EVENT = _words("event action behavior behaviour interaction activity feedback reaction vote thumb thumbs")
STATUS = _words("status state")
# These add nothing to a title's meaning, as in "is_clicked" or "Book-Rating".
FILLERS = _words("is was has flag up user my customer review book movie item product order value float token ordered")

# Cells, and names of relations.
DISLIKES = _words(
    "dislike disliked dislikes thumbsdown thumbdown down downvote downvoted hate hated negative notinterested hide hid "
    "block blocked reject rejected notrecommended return returned returns refund refunded refunds \N{THUMBS DOWN SIGN}"
)
CANCELLATIONS = _words("cancel cancelled canceled cancellation cancellations void voided")
GLANCES = _words(
    "impression shown skip skipped ignore ignored dismiss dismissed neutral unlike removefromcart failed declined"
)
LIKES = _words(
    "thumbsup thumbup up upvote upvoted positive recommended love loved delivered shipped completed complete paid "
    "pending processing \N{THUMBS UP SIGN}"
)
EVENT_ORDER = (
    _words("view viewed pageview pv detail detailview productview viewitem browse click clicked open play watch read"),
    _words(
        "cart addtocart addcart basket addtobasket wishlist addtowishlist fav favorite favourite bookmark like liked"
    ),
    _words("purchase purchased buy bought transaction order ordered checkout sale booking"),
)
KNOWN_CELLS = DISLIKES.union(CANCELLATIONS, GLANCES, LIKES, *EVENT_ORDER)
TRUE = _words("1 1.0 true t yes y")
FALSE = _words("0 0.0 false f no n")


def title_words(title: str) -> frozenset[str]:
    """The words of "eventType" or "event_type", less the fillers."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)
    return frozenset(re.findall(r"[^\W_]+", spaced.casefold())) - FILLERS


def cell_word(cell: str) -> str:
    """What "Add to cart" and "add_to_cart" have in common."""
    return re.sub(r"[\s_-]", "", value_key(cell))
