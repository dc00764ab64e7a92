"""Text through a pretrained transformer, then the autoencoder."""

import hashlib
import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from aghe.compute.linalg import unit_rows
from aghe.encode.autoencoder import Autoencoder
from aghe.encode.backbone import Backbone, cached_vectors, load, mean_by_row
from aghe.encode.hub import identify
from aghe.errors import AgheError, counted
from aghe.io.cache import Cache
from aghe.io.files import digest_of, read_json
from aghe.recipe.settings import TextSettings

TOKENS_PER_PASS = {"cpu": 1024, "mps": 8192, "cuda": 32_768}

log = logging.getLogger(__name__)


@dataclass
class TextEncoder(Autoencoder):
    settings: TextSettings

    def read(self, rows: pa.Table) -> np.ndarray:
        settings, texts = self.settings, rows["text"].to_pylist()
        model = identify(settings.encoder, settings.revision, self.runtime.offline)
        digests = [hashlib.sha256(text.encode()).hexdigest() for text in texts]
        # Texts of like length share a batch, so little of it is padding.
        items = dict(sorted(zip(digests, texts, strict=True), key=lambda item: -len(item[1])))
        cache = Cache(f"vectors/text-{digest_of([model.revision, settings.stated_prefix(), settings.precision])}")
        vectors = cached_vectors(items, TextBackbone, model, settings, cache, self.runtime)
        return np.stack([vectors[digest] for digest in digests])


class TextBackbone(Backbone):
    """A text longer than the model's window is read in several, and their vectors are averaged by length."""

    unit, batch_sizes = "texts", (64, 512)

    def __init__(self, folder: Path, settings: TextSettings, device: torch.device) -> None:
        super().__init__(folder, settings, device)
        network, self.tokenizing = self.network, threading.Lock()
        if hasattr(network, "text_model") or network.main_input_name != "input_ids":
            raise AgheError(f'text.encoder = "{settings.encoder}" is not a text model.')
        self.network = network.get_encoder() if network.config.is_encoder_decoder else network
        self.place()
        self.tokenizer = load("AutoTokenizer", folder)
        # sentence-transformers keeps the window and the pooling that a model was trained with in files of its own.
        limit = min(self.tokenizer.model_max_length, getattr(network.config, "max_position_embeddings", 512), 512)
        self.window = _optional_json(folder / "sentence_bert_config.json").get("max_seq_length") or limit
        pooling = _optional_json(folder / "1_Pooling" / "config.json")
        modes = {
            "cls": "pooling_mode_cls_token",
            "lasttoken": "pooling_mode_lasttoken",
            "max": "pooling_mode_max_tokens",
        }
        self.pooling = pooling.get("pooling_mode") or next((m for m, key in modes.items() if pooling.get(key)), "mean")

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        with self.tokenizing:
            tokens = self.tokenizer(
                [self.settings.stated_prefix() + text for text in texts],
                truncation=True,
                max_length=self.window,
                return_overflowing_tokens=True,
                return_attention_mask=False,
                return_token_type_ids=False,
            )
        windows, per_text = tokens["input_ids"], np.bincount(tokens["overflow_to_sample_mapping"])
        if long := int((per_text > 1).sum()):
            log.info("%s past the model's %d tokens: read in full, in pieces.", counted(long, "text"), self.window)
        lengths = np.array([len(window) for window in windows])
        order, pooled, start = np.argsort(-lengths, kind="stable"), [], 0
        while start < len(order):
            chosen = order[start : start + max(1, TOKENS_PER_PASS[self.device.type] // max(1, lengths[order[start]]))]
            pooled.append(self._pool([windows[index] for index in chosen]))
            start += len(chosen)
        vectors = unit_rows(np.concatenate(pooled))[np.argsort(order)]
        return unit_rows(mean_by_row(vectors * lengths[:, None], per_text))

    def _pool(self, windows: list[list[int]]) -> np.ndarray:
        ids = np.full((len(windows), max(1, len(windows[0]))), self.tokenizer.pad_token_id or 0)
        for row, window in zip(ids, windows, strict=True):
            row[: len(window)] = window
        lengths = torch.tensor([max(1, len(window)) for window in windows], device=self.device)
        mask = torch.arange(ids.shape[1], device=self.device) < lengths[:, None]
        with torch.inference_mode(), self.precision():
            output = self.network(input_ids=torch.from_numpy(ids).to(self.device), attention_mask=mask.long())
        states = output.last_hidden_state.float()
        match self.pooling:
            case "cls":
                pooled = states[:, 0]
            case "lasttoken":
                pooled = states[torch.arange(len(windows)), lengths - 1]
            case "max":
                pooled = states.masked_fill(~mask[..., None], -torch.inf).amax(dim=1)
            case _:
                pooled = (states * mask[..., None]).sum(dim=1) / lengths[:, None]
        return pooled.cpu().numpy()


def _optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}
