"""Whether a catalogue's text needs a multilingual model."""

import re
from collections.abc import Sequence
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

FOREIGN_SHARE = 0.2
TEXTS_IN_A_PASSAGE = 50  # One title says little: a name or a brand looks foreign as often as not.
CHARACTERS_OF_A_TEXT = 200
UNLIKELY = 0.01
NO_LANGUAGE = "zxx"  # Numbers and codes.
_NON_LATIN_LETTER = re.compile(r"[^\W\x00-\u024f\u1e00-\u1eff]")


def is_foreign(texts: Sequence[str]) -> bool:
    """Whether over a fifth of the `texts` are in another script or language than English."""
    in_other_scripts = sum(len(_NON_LATIN_LETTER.findall(text)) > len(text) / 4 for text in texts)
    if in_other_scripts > FOREIGN_SHARE * len(texts):
        return True
    passages = _passages(texts)
    return sum(map(_is_not_english, passages)) > FOREIGN_SHARE * len(passages)


def _passages(texts: Sequence[str]) -> list[str]:
    """Runs of distinct texts. Neighbours stay together, as a shop's languages often come one after the other."""
    distinct = list(dict.fromkeys(text[:CHARACTERS_OF_A_TEXT].lower() for text in texts))
    if not distinct:
        return []
    size = len(distinct) // max(1, len(distinct) // TEXTS_IN_A_PASSAGE)
    return [". ".join(distinct[start : start + size]) for start in range(0, len(distinct) - size + 1, size)]


def _is_not_english(passage: str) -> bool:
    ranking = _identifier().rank(passage)
    likeliest, _ = ranking[0]
    return likeliest != NO_LANGUAGE and dict(ranking)["en"] < UNLIKELY


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
