"""Text through a pretrained transformer, then the autoencoder."""

import hashlib
import logging
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from aghe.compute.linalg import mean_of_runs, unit_rows
from aghe.encode.backbone import Backbone, load
from aghe.encode.hub import Model
from aghe.encode.pooling import pool, stated_pooling, stated_window
from aghe.encode.pretrained import PretrainedEncoder
from aghe.errors import AgheError, counted
from aghe.io.files import digest_of
from aghe.recipe.settings import TextSettings

TOKENS_PER_PASS = {"cpu": 1024, "mps": 8192, "cuda": 32_768}
MAX_WINDOW = 512  # For a model that states none.

Window = list[int]  # The ids of as many tokens as the model reads at once.

log = logging.getLogger(__name__)


class TextBackbone(Backbone):
    """A text longer than the model's window is read in several, and their vectors are averaged by length."""

    unit = "texts"
    batch_size = 64
    gpu_batch_size = 512

    def __init__(self, folder: Path, settings: TextSettings, device: torch.device) -> None:
        super().__init__(folder, settings, device)
        config = self.network.config
        if hasattr(self.network, "text_model") or self.network.main_input_name != "input_ids":
            raise AgheError(f'text.encoder = "{settings.encoder}" is not a text model.')
        if config.is_encoder_decoder:
            self.network = self.network.get_encoder()
        self.place()
        self.tokenizer = load("AutoTokenizer", folder)
        self.tokenizing = threading.Lock()  # Each call changes the tokenizer's settings.
        self.prefix = settings.stated_prefix()
        positions = getattr(config, "max_position_embeddings", MAX_WINDOW)
        self.window = stated_window(folder) or min(self.tokenizer.model_max_length, positions, MAX_WINDOW)
        self.pooling = stated_pooling(folder)

    def prepare(self, batch: Sequence[str]) -> list[list[Window]]:
        """The windows of each text."""
        with self.tokenizing:
            tokens = self.tokenizer(
                [self.prefix + text for text in batch],
                truncation=True,
                max_length=self.window,
                return_overflowing_tokens=True,
                return_attention_mask=False,
                return_token_type_ids=False,
            )
        texts: list[list[Window]] = [[] for _ in batch]
        for text, window in zip(tokens["overflow_to_sample_mapping"], tokens["input_ids"], strict=True):
            texts[text].append(window)
        if long := sum(len(windows) > 1 for windows in texts):
            log.info("%s past the model's %d tokens: read in full, in pieces.", counted(long, "text"), self.window)
        return texts

    def encode(self, prepared: Sequence[list[Window]]) -> np.ndarray:
        windows = [window for text in prepared for window in text]
        lengths = np.array([len(window) for window in windows])
        longest_first = np.argsort(-lengths, kind="stable")
        groups = _groups([windows[index] for index in longest_first], TOKENS_PER_PASS[self.device.type])
        pooled = np.concatenate([self._pass(group) for group in groups])
        vectors = unit_rows(pooled)[np.argsort(longest_first)]
        windows_per_text = np.array([len(text) for text in prepared])
        return unit_rows(mean_of_runs(vectors * lengths[:, None], windows_per_text))

    def _pass(self, windows: list[Window]) -> np.ndarray:
        """(windows, width). The first window is the longest."""
        lengths = [max(1, len(window)) for window in windows]
        ids = np.full((len(windows), lengths[0]), self.tokenizer.pad_token_id or 0)
        for row, window in zip(ids, windows, strict=True):
            row[: len(window)] = window
        mask = torch.arange(lengths[0], device=self.device) < torch.tensor(lengths, device=self.device)[:, None]
        with self.inference():
            output = self.network(input_ids=torch.from_numpy(ids).to(self.device), attention_mask=mask.long())
        return pool(output.last_hidden_state.float(), mask, self.pooling).cpu().numpy()


def _groups(windows: list[Window], tokens: int) -> Iterator[list[Window]]:
    """Runs of `windows`, which come longest first, that hold about so many `tokens` with their padding."""
    start = 0
    while start < len(windows):
        count = max(1, tokens // max(1, len(windows[start])))
        yield windows[start : start + count]
        start += count


class TextEncoder(PretrainedEncoder[TextSettings]):
    backbone_class = TextBackbone

    def cache_name(self, model: Model) -> str:
        return f"vectors/text-{digest_of([model.revision, self.settings.stated_prefix(), self.settings.precision])}"

    def read(self, rows: pa.Table) -> np.ndarray:
        """(rows, width), each of length 1."""
        texts = rows["text"].to_pylist()
        digests = [hashlib.sha256(text.encode()).hexdigest() for text in texts]
        # Texts of like length share a batch, so little of it is padding.
        longest_first = sorted(zip(digests, texts, strict=True), key=lambda pair: -len(pair[1]))
        return self.backbone_vectors(dict(longest_first), digests)
