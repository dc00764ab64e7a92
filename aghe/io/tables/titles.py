"""The words of a column's or a file's title, and those that name a log's measures."""

import re
import unicodedata

# RecBole writes each column's type after its name.
_TYPE_SUFFIX = re.compile(r":(?:token|float)(?:_seq)?$")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def title_words(title: str) -> list[str]:
    """The lower-case singular words of "reviewerIDs", "actor_1_name" or "Poster Link"."""
    spaced = _WORD_START.sub(" ", without_type(title))
    return [singular(word) for word in re.findall(r"[^\W\d_]+", spaced.lower())]


def without_type(title: str) -> str:
    return _TYPE_SUFFIX.sub("", title)


def without_accents(text: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))


def singular(word: str) -> str:
    if len(word) < 3 or word.endswith(("ss", "us", "is", "series", "species", "news")):
        return word
    if word.endswith("ies") and word not in ("movies", "cookies", "hoodies"):
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "xes", "ches", "shes")) else word.removesuffix("s")


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


RATING = word_set("rating star overall bewertung sterne calificacion valoracion puntuacion nota")
AMOUNT = word_set("quantity qty unit count play playcount visit menge anzahl quantite cantidad quantidade")
DURATION = word_set("duration second minute dwell playtime watchtime dauer")
