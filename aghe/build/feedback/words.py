"""The words by which logs name their columns and their events.

They are English, German, French, Spanish, Italian, Portuguese and Dutch, without their accents.
"""

import re

from aghe.io.tables import titles
from aghe.io.tables.text import value_key
from aghe.io.tables.titles import without_accents, word_set

# Titles of columns, in the singular.
RATING = titles.RATING
AMOUNT = titles.AMOUNT | {"amount"}
DURATION = titles.DURATION | {"hour", "time"}
VOTE = word_set("vote voted thumb like liked upvote upvoted recommended recommend reaction feedback")
CLICK = word_set("click clicked label")
UNDONE = word_set(
    "returned return refunded refund disliked dislike hate rejected retoure retourniert erstattet retour retourne "
    "rembourse devuelto devolucion reembolsado reso devolvido geretourneerd"
)
CANCELLED = word_set("cancelled canceled skipped storniert storno annule cancelado anulado annullato geannuleerd")
EVENT = word_set(
    "event action behavior behaviour interaction activity feedback reaction vote thumb ereignis aktion evenement "
    "evento accion azione acao actie"
)
STATUS = word_set("status state bestellstatus auftragsstatus lieferstatus orderstatus statut etat estado stato")
# These add nothing to a title's meaning, as in "is_clicked" or "Book-Rating".
FILLERS = frozenset(
    titles.title_words(
        "is was has flag up user my customer review book movie item product order value ordered "
        "commande pedido ordine de del do float token"
    )
)
# A title of these alone, such as "event_type" or "payment_status", is feedback whatever its cells are. "state" and
# "estado" may be places.
SURELY_FEEDBACK = (EVENT | STATUS | word_set("type name kind code payment delivery shipping")) - {"state", "estado"}

# Cells, and names of relations.
DISLIKES = word_set(
    "dislike disliked dislikes thumbsdown thumbdown down downvote downvoted hate hated negative notinterested hide hid "
    "block blocked reject rejected notrecommended return returned returns refund refunded refunds chargeback "
    "retoure retouren retourniert zuruckgesendet zuruckgegeben ruckgabe rucksendung erstattet "
    "retour retours retourne retournee rembourse remboursee remboursement "
    "devuelto devuelta devolucion devoluciones reembolsado reembolso reso resi restituito rimborsato "
    "devolvido devolucao geretourneerd terugbetaald \N{THUMBS DOWN SIGN}"
)
CANCELLATIONS = word_set(
    "cancel cancelled canceled cancellation cancellations void voided storniert storno stornierung abgebrochen "
    "annule annulee annulation cancelado cancelada anulado cancelacion annullato cancelamento geannuleerd"
)
GLANCES = word_set(
    "impression shown skip skipped ignore ignored dismiss dismissed neutral unlike removefromcart failed declined "
    "expired unavailable abandoned fehlgeschlagen echoue fallido fallito mislukt"
)
LIKES = word_set(
    "thumbsup thumbup up upvote upvoted positive recommended love loved share shared comment follow rate review "
    "download listen delivered shipped completed complete paid pending processing onhold created placed confirmed "
    "approved authorized invoiced fulfilled unfulfilled dispatched intransit success successful "
    "geliefert zugestellt versendet versandt bezahlt abgeschlossen offen inbearbeitung "
    "livre livree expedie expediee paye payee termine terminee encours enattente "
    "entregado enviado pagado completado pendiente consegnato spedito pagato completato "
    "entregue pago concluido pendente geleverd bezorgd verzonden betaald voltooid \N{THUMBS UP SIGN}"
)
EVENT_ORDER = (
    word_set(
        "view viewed pageview pv detail detailview productview viewitem browse click clicked open play watch read "
        "ansicht angesehen aufruf klick vue clic vista visto visualizzazione visualizacao bekeken"
    ),
    word_set(
        "cart addtocart addcart basket addtobasket wishlist addtowishlist fav favorite favourite bookmark like liked "
        "warenkorb merkliste panier carrito carrello carrinho winkelwagen"
    ),
    word_set(
        "purchase purchased buy bought transaction order ordered checkout sale booking "
        "kauf gekauft bestellt bestellung achat achete compra comprado acquisto aankoop"
    ),
)
KNOWN_CELLS = DISLIKES.union(CANCELLATIONS, GLANCES, LIKES, *EVENT_ORDER)
TRUE = word_set("1 1.0 true t yes y ja wahr oui vrai si sí sì sim")
FALSE = word_set("0 0.0 false f no n nein falsch non faux não nee")


def title_words(title: str) -> frozenset[str]:
    """The words of "eventType" or "event_type", less the fillers."""
    return frozenset(titles.title_words(without_accents(title))) - FILLERS


def cell_word(cell: str) -> str:
    """What "Add to cart" and "add_to_cart" have in common."""
    return re.sub(r"[\s_-]", "", without_accents(value_key(cell)))
