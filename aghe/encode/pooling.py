"""From a text's token states to its vector, as the files of sentence-transformers say a model was trained."""

from pathlib import Path
from typing import Any

import torch

from aghe.io.files import read_json

MODE_KEYS = {"cls": "pooling_mode_cls_token", "lasttoken": "pooling_mode_lasttoken", "max": "pooling_mode_max_tokens"}


def stated_window(folder: Path) -> int | None:
    """How many tokens the model in `folder` was trained to read at once, if it says."""
    return _optional_json(folder / "sentence_bert_config.json").get("max_seq_length")


def stated_pooling(folder: Path) -> str:
    """The pooling mode of the model in `folder`."""
    config = _optional_json(folder / "1_Pooling" / "config.json")
    flagged = (mode for mode, key in MODE_KEYS.items() if config.get(key))
    return config.get("pooling_mode") or next(flagged, "mean")


def pool(states: torch.Tensor, mask: torch.Tensor, mode: str) -> torch.Tensor:
    """From `states`, (texts, tokens, width), to (texts, width). `mask`, (texts, tokens), is false for padding."""
    lengths = mask.sum(dim=1)
    match mode:
        case "cls":
            return states[:, 0]
        case "lasttoken":
            return states[torch.arange(len(states)), lengths - 1]
        case "max":
            return states.masked_fill(~mask[..., None], -torch.inf).amax(dim=1)
        case _:
            return (states * mask[..., None]).sum(dim=1) / lengths[:, None]


def _optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}
