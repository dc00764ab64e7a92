"""Cutting text into words."""

import re

# Chinese and Japanese put no spaces between words, so each character counts as one. Indic vowel signs are not \w.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0900-\u0dff])+")


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
