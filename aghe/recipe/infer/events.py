"""What a table's name says about its events, where each kind of event has a file of its own."""

from aghe.build.feedback.words import UNDONE
from aghe.recipe.infer import words

# How much each kind counts beside the others. Those that count for nothing are dislikes.
WEIGHTS = {"view": 1.0, "cart": 2.0, "like": 3.0, "purchase": 4.0, "dislike": 0.0}
_WORDS = {
    "dislike": UNDONE | {"retouren", "devolucione", "resi", "skip", "hidden", "blocked"},
    "cart": {"cart", "addtocart", "wishlist", "bookmark", "save", "saved"},
    "like": {"like", "liked", "favorite", "favourite", "rating", "review"},
    "purchase": {"purchase", "order", "buy", "bought", "transaction", "sale"},
    "view": {"view", "viewed", "pageview", "click", "visit"},
}


def event_of(table: str) -> str | None:
    """The kind of event that a table of this name holds, if the name tells."""
    return next((event for event, vocabulary in _WORDS.items() if words.hints(table, vocabulary)), None)
