"""What a column's or a file's name hints at. A hint only decides between readings that the values allow."""

import re
from collections.abc import Collection

from aghe.io.tables import titles
from aghe.io.tables.titles import singular, title_words, without_accents, without_type, word_set

MAX_NAME_LENGTH = 50

# What kind of value a column holds.
ID = word_set(
    "id uid uuid guid key pk sku asin isbn ean upc gtin issn doi code ref slug handle barcode zip postcode nummer nr"
)
CODE = word_set("no num number type category class group status segment channel")
NAME = word_set("title name headline titel bezeichnung titre nom titulo nombre nome")
PROSE = word_set(
    "description desc summary overview plot synopsis abstract text body content bio review comment note beschreibung"
)
IMAGE = word_set("image img poster photo picture pic cover thumbnail thumb artwork logo avatar")
SMALL_IMAGE = word_set("small thumb thumbnail tiny icon low s")
LARGE_IMAGE = word_set("large big high hi full original main l")
LIST = word_set("tag keyword genre cast crew author actor category topic ingredient")
PRIVATE = word_set("email mail phone mobile telephone password passwd token secret ssn iban address ip")
POSITION = word_set("order ordering position rank index row line seq sequence number no unnamed")
TIME = word_set(
    "time timestamp date ts datetime day week at when dat unix epoch datum zeit fecha created added updated modified "
    "released published launched"
)

# What a column's ids stand for.
USER = word_set(
    "user customer cust reviewer visitor member buyer client shopper reader listener viewer player session account "
    "subscriber student learner uid kunde kunden nutzer benutzer utilisateur usuario cliente utente klant"
)
ITEM = word_set(
    "item product prod sku asin isbn ean article movie film book song track game video news recipe course stock iid "
    "listing artikel produkt produit producto produto articulo prodotto"
)
BASKET = word_set("order invoice basket cart transaction receipt checkout impression bestellung commande pedido")
CREDIT = word_set(
    "director author writer artist actor star cast crew brand publisher manufacturer maker seller vendor supplier "
    "studio creator developer designer composer producer album series venue channel store"
)
GROUPING = LIST | word_set("brand department aisle country region city type class group colour color size language")
PERSON = USER | word_set("person people name actor director author staff crew")
PEER = word_set("friend follower followee following followed source target src dst from to other related similar")

# What a column's numbers measure.
RATING = titles.RATING | word_set("rated score grade")
COUNT = titles.AMOUNT | word_set("weight listen click clicked view like liked vote label strength")
DURATION = titles.DURATION | word_set("watch watched played spent")
MONEY = word_set("price cost revenue total subtotal discount tax fee paid spend preis betrag prix precio preco")
OTHER_MEASURE = word_set(
    "age year month hour dow weekday born birth length width height page lat lon latitude longitude"
)
MEASURE = RATING | COUNT | DURATION | MONEY | OTHER_MEASURE | {"amount"}

FILLER = word_set("data dataset table list export meta metadata basic info detail clean final all part sheet full csv")
SPLIT = word_set("train training test testing val valid validation dev")

_ID_ENDINGS = ("nummer", "nr", "id")
_ID_STEMS = USER | CREDIT | ITEM | BASKET
_ABOUT_IDS = ID | NAME | {"no", "num", "number", "email", "unique"}


def words(name: str) -> list[str]:
    """The words of a title, with ids parted from what they identify."""
    return [part for word in title_words(name) for part in _parts(word)]


def _parts(word: str) -> list[str]:
    """A name such as "userid" or "Kundennummer" has no mark between its words."""
    for ending in _ID_ENDINGS:
        stem = word.removesuffix(ending)
        if stem and stem != word and (stem in _ID_STEMS or ending == "nummer"):
            return [singular(stem), ending]
    return [word]


def hints(name: str, vocabulary: Collection[str]) -> bool:
    """Whether any word of the name is in the vocabulary."""
    return any(without_accents(word) in vocabulary for word in words(name))


def is_a(name: str, vocabulary: Collection[str]) -> bool:
    """By the last word: "movie_title" is a title, and "title_year" is not."""
    return any(without_accents(word) in vocabulary for word in words(name)[-1:])


def subject(name: str) -> list[str]:
    """The words that say what a column identifies: "customer" for "customer_id", "id_customer" or "Customer No"."""
    own = words(name)
    return [word for word in own if word not in _ABOUT_IDS] or own


def identifies(name: str, vocabulary: Collection[str]) -> bool:
    """By its subject: "user_id" and "user" identify a user. "user_age" does not."""
    return any(without_accents(word) in vocabulary for word in subject(name)[-1:])


def is_plural(name: str) -> bool:
    return any(singular(word) != word for word in re.findall(r"[^\W\d_]+", name.lower())[-1:])


def type_name(name: str) -> str:
    """What a file or column holds one of: "title.basics" holds titles, and "actor_1_name" actors."""
    telling = [word for word in words(name) if word not in FILLER | {"id", "nummer", "nr"}]
    unnamed = [word for word in telling if word != "name"]
    return "_".join((unnamed or telling or ["item"])[:3])[:40]


def plain_name(name: str) -> str:
    """The name as a recipe allows it."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", without_type(name))
    plain = "_".join(re.findall(r"[^\W_]+", spaced.lower()))[:MAX_NAME_LENGTH].strip("_")
    return re.sub("^rev_", "rev-", plain) or "table"


def unused(name: str, taken: Collection[str]) -> str:
    """The name, or else the first of name_2, name_3 and so on that is free."""
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return next(option for option in (name, *numbered) if option not in taken)
