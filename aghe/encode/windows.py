"""Cutting texts into windows of as many tokens as a model reads at once."""

import threading
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from aghe.encode.loading import load
from aghe.errors import AgheError

Window = np.ndarray  # (inputs, tokens): the tokens' ids, and for some models their types.


def load_tokenizer(folder: Path) -> Any:
    """The tokenizer in `folder`."""
    tokenizer = load("AutoTokenizer", folder)
    # Without its files, transformers makes one that knows no word. A tokenizer of bytes or characters names none.
    files = sorted(tokenizer.vocab_files_names.values())
    if files and not any((folder / name).is_file() for name in [*files, "tokenizer.json"]):
        raise AgheError(f"The model in {folder} has no tokenizer files ({', '.join(files)}). Save its tokenizer there.")
    return tokenizer


class Windows:
    """Tokenises texts. Each window has the special tokens that a whole text would have.

    Args:
        tokenizer: One of transformers', fast or slow.
        size: The most tokens in a window.
        prefix: Put before each text.
        repeat_prefix: Whether every window of a long text gets the prefix, or only the first.
        with_types: Whether the network takes token types.
    """

    def __init__(self, tokenizer: Any, size: int, prefix: str, repeat_prefix: bool, with_types: bool) -> None:
        self.size = size
        self._tokenizer = tokenizer
        self._tokenizing = threading.Lock()  # A call may change a fast tokenizer's settings.
        self._prefix = prefix

        sample = tokenizer("a", return_special_tokens_mask=True)
        is_special = sample["special_tokens_mask"]
        self._opening = is_special.index(0)
        self._closing = is_special[::-1].index(0)
        prefix_ids = tokenizer(prefix)["input_ids"]
        self._prefix_ids = prefix_ids[: len(prefix_ids) - self._closing] if repeat_prefix else []
        if len(prefix_ids) >= size:
            raise AgheError(f"text.prefix leaves no room for a text in the model's {size} tokens.")

        self.padding = {"input_ids": tokenizer.pad_token_id or 0}
        if with_types and any(sample.get("token_type_ids", [])):
            self.padding["token_type_ids"] = tokenizer.pad_token_type_id

    @property
    def prefix_length(self) -> int:
        """How many tokens the prefix takes, with the special ones before it."""
        return len(self._prefix_ids) if self._prefix else 0

    def cut(self, texts: Sequence[str]) -> list[list[Window]]:
        """The windows of each of `texts`."""
        with self._tokenizing:
            tokens = self._tokenizer(
                [self._prefix + text for text in texts], truncation=False, return_attention_mask=False, verbose=False
            )
        per_text = zip(*(tokens[name] for name in self.padding), strict=True)
        return [self._windows(np.array(inputs, np.int64)) for inputs in per_text]

    def padded(self, windows: Sequence[Window]) -> dict[str, np.ndarray]:
        """The network's inputs by name, each (windows, the longest's tokens), padded on the right."""
        longest = max(1, *(window.shape[1] for window in windows))
        inputs = {}
        for index, (name, padding) in enumerate(self.padding.items()):
            inputs[name] = np.full((len(windows), longest), padding)
            for row, window in zip(inputs[name], windows, strict=True):
                row[: window.shape[1]] = window[index]
        return inputs

    def _windows(self, tokens: Window) -> list[Window]:
        length = tokens.shape[1]
        if length <= self.size:
            return [tokens]
        # Some tokenizers join the prefix's last space to the text's first word.
        matches = (wanted == found for wanted, found in zip(self._prefix_ids, tokens[0], strict=False))
        head_length = max(self._opening, sum(takewhile(bool, matches)))
        head, body, tail = np.split(tokens, [head_length, length - self._closing], axis=1)
        room = self.size - head.shape[1] - tail.shape[1]
        return [np.hstack([head, body[:, start : start + room], tail]) for start in range(0, body.shape[1], room)]
