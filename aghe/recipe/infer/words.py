"""What a column's or a file's name hints at. A hint only decides between readings that the values allow."""

import re
from collections.abc import Collection

MAX_NAME_LENGTH = 50


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


ID = _set("id uid uuid guid key pk sku asin isbn ean upc gtin issn doi code ref slug handle barcode zip postcode")
NAME = _set("title name headline")
PROSE = _set("description desc summary overview plot synopsis abstract text body content bio review comment notes")
IMAGE = _set("image img poster photo picture pic cover thumbnail thumb artwork logo avatar")
SMALL_IMAGE = _set("small thumb thumbnail tiny icon low s")
LARGE_IMAGE = _set("large big high hi full original main l")
LIST = _set("tag keyword genre cast author actor category topic ingredient")
ENTITY = _set(
    "director author writer artist actor star cast brand publisher manufacturer maker seller vendor supplier studio "
    "creator developer designer composer producer album series venue channel"
)
USER = _set("user customer reviewer visitor member buyer client shopper reader listener viewer player session account")
PERSON = USER | _set("person people name actor director author staff crew birth gender age")
PEER = _set("friend follower followee following followed source target src dst from to other related similar")
PRIVATE = _set("email mail phone mobile telephone password passwd token secret ssn iban address ip")
WEIGHT = _set("rating score star overall weight count play listen click quantity qty amount duration like strength")
TIME = _set("time timestamp date ts datetime day created at when")
POSITION = _set("order ordering position rank index row line seq sequence number no unnamed")
FILLER = _set("data dataset table list export meta metadata basic info detail clean final all part sheet full csv")


def words(name: str) -> list[str]:
    """The lower-case singular words of "reviewerIDs", "actor_1_name" or "Poster Link"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    found = re.findall(r"[^\W\d_]+", spaced.lower())
    # "userid" has no mark between its words.
    split = [part for word in found for part in ((word[:-2], "id") if _is_compound_id(word) else (word,))]
    return [singular(word) for word in split]


def _is_compound_id(word: str) -> bool:
    return word.endswith("id") and word[:-2] in USER | ENTITY | {"item", "product", "movie", "book", "order", "song"}


def singular(word: str) -> str:
    if len(word) < 3 or word.endswith(("ss", "us", "is", "series", "species", "news")):
        return word
    if word.endswith("ies") and word not in ("movies", "cookies", "hoodies"):
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "xes", "ches", "shes")) else word.removesuffix("s")


def hints(name: str, vocabulary: Collection[str]) -> bool:
    return any(word in vocabulary for word in words(name))


def is_a(name: str, vocabulary: Collection[str]) -> bool:
    """By the last word: "movie_title" is a title, and "title_year" is not."""
    return any(word in vocabulary for word in words(name)[-1:])


def is_plural(name: str) -> bool:
    return any(singular(word) != word for word in re.findall(r"[^\W\d_]+", name.lower())[-1:])


def type_name(name: str) -> str:
    """What a file or column holds one of: "title.basics" holds titles, and "actor_1_name" actors."""
    telling = [word for word in words(name) if word not in FILLER | {"id"}]
    return "_".join(([word for word in telling if word != "name"] or telling or ["item"])[:3])[:40]


def plain_name(name: str) -> str:
    """The name as a recipe allows it."""
    plain = "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))[:MAX_NAME_LENGTH].strip(
        "_"
    )
    return re.sub("^rev_", "rev-", plain) or "table"


def unused(name: str, taken: Collection[str]) -> str:
    return next(option for option in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if option not in taken)
