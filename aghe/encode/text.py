"""Text through a pretrained transformer, then the autoencoder."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from aghe.compute.linalg import mean_of_runs, unit_rows
from aghe.encode.backbone import Backbone, parameter_names
from aghe.encode.loading import load_checkpoint
from aghe.encode.pretrained import PretrainedEncoder
from aghe.encode.sentences import read_as_version_1, read_sentence_model
from aghe.encode.windows import Window, Windows, load_tokenizer
from aghe.errors import AgheError, counted
from aghe.recipe.settings import TextSettings

TOKENS_PER_PASS = {"cpu": 1024, "mps": 8192, "cuda": 32_768}
USUAL_WINDOW = 512
NO_LIMIT = 10**6  # A tokenizer that has no limit states a larger one.
# These feed the text to their own decoder, whose states sentence-transformers pools. Of others it pools the encoder's.
BART_FAMILY = ("bart", "bigbird_pegasus", "led", "mbart", "mvp", "plbart")

log = logging.getLogger(__name__)


class TextBackbone(Backbone):
    """A text longer than the model's window is read in several, and their vectors are averaged by length."""

    unit = "texts"
    batch_size = 64
    gpu_batch_size = 512

    def load(self, folder: Path, settings: TextSettings) -> None:
        checkpoint = load_checkpoint(folder)
        network = checkpoint.network
        config = network.config
        if hasattr(network, "text_model") or network.main_input_name != "input_ids":
            raise AgheError(f'text.encoder = "{settings.encoder}" is not a text model.')
        is_current = self.version > 1
        has_decoder = "decoder_input_ids" in parameter_names(network.forward)
        runs_decoder = is_current and config.model_type in BART_FAMILY
        self.network = network.get_encoder() if has_decoder and not runs_decoder else network
        checkpoint.check_whole(self.network)
        self.place(self.network)

        self.model = read_sentence_model(folder, _is_causal(config)) if is_current else read_as_version_1(folder)
        prefix = settings.stated_prefix()
        if settings.prefix is None:
            prefix = self.model.prompt or prefix
        tokenizer = load_tokenizer(folder)
        self.windows = Windows(
            tokenizer,
            size=self._window_size(folder, tokenizer.model_max_length, config),
            prefix=prefix.lower() if self.model.lower_case else prefix,
            repeat_prefix=is_current,
            with_types=is_current and "token_type_ids" in parameter_names(self.network.forward),
        )

    def _window_size(self, folder: Path, tokenizer_limit: int, config: Any) -> int:
        if self.model.window:
            return self.model.window
        limits = [tokenizer_limit]
        positions = getattr(config, "max_position_embeddings", 0)
        if positions > 0:  # XLNet has no limit, and states -1.
            limits.append(positions)
        # Newer sentence-transformers keeps the window that a model was trained with in its tokenizer.
        is_trained_window = self.version > 1 and (folder / "modules.json").is_file() and tokenizer_limit < NO_LIMIT
        return min(limits) if is_trained_window else min(*limits, USUAL_WINDOW)

    def trial_input(self) -> str:
        return "a red kettle"

    def prepare(self, batch: Sequence[str]) -> list[list[Window]]:
        """The windows of each text."""
        texts = self.windows.cut([text.lower() for text in batch] if self.model.lower_case else batch)
        if long := sum(len(windows) > 1 for windows in texts):
            size = self.windows.size
            log.info("%s past the model's %d tokens: read in full, in pieces.", counted(long, "text"), size)
        return texts

    def encode(self, prepared: Sequence[list[Window]]) -> np.ndarray:
        windows = [window for text in prepared for window in text]
        lengths = np.array([window.shape[1] for window in windows])
        longest_first = np.argsort(-lengths, kind="stable")
        groups = _groups([windows[index] for index in longest_first], TOKENS_PER_PASS[self.device.type])
        pooled = np.concatenate([self._pass(group) for group in groups])
        vectors = unit_rows(pooled)[np.argsort(longest_first)]
        windows_per_text = np.array([len(text) for text in prepared])
        return unit_rows(mean_of_runs(vectors * lengths[:, None], windows_per_text))

    def _pass(self, windows: list[Window]) -> np.ndarray:
        """(windows, width)."""
        inputs = {name: torch.from_numpy(ids).to(self.device) for name, ids in self.windows.padded(windows).items()}
        lengths = torch.tensor([[max(1, window.shape[1])] for window in windows], device=self.device)
        positions = torch.arange(inputs["input_ids"].shape[1], device=self.device)
        mask = positions < lengths
        with self.inference():
            output = self.network(**inputs, attention_mask=mask.long())
        if self.network.config.model_type == "dpr":  # It gives no token states.
            return output.pooler_output.float().cpu().numpy()
        if not self.model.pools_prompt:
            mask = mask & (positions >= (lengths - 1).clamp(max=self.windows.prefix_length))
        return self.model.vectors(output.last_hidden_state.float(), mask).numpy()


def _is_causal(config: Any) -> bool:
    """Whether each token sees only those before it, judged as sentence-transformers does."""
    architectures = config.architectures or [""]
    return architectures[0].endswith("ForCausalLM") and getattr(config, "is_causal", True)


def _groups(windows: list[Window], tokens: int) -> Iterator[list[Window]]:
    """Runs of `windows`, which come longest first, that hold about so many `tokens` with their padding."""
    start = 0
    while start < len(windows):
        count = max(1, tokens // max(1, windows[start].shape[1]))
        yield windows[start : start + count]
        start += count


class TextEncoder(PretrainedEncoder[TextSettings]):
    backbone_class = TextBackbone
    cache_kind = "text"

    def deciding_settings(self) -> list[object]:
        prefix = self.settings.stated_prefix()
        if self.version == 1:
            return [prefix, self.settings.precision]
        takes_models_prompt = self.settings.prefix is None
        return [prefix, self.settings.precision, takes_models_prompt]

    def read(self, rows: pa.Table) -> np.ndarray:
        """(rows, width), each of length 1."""
        texts = rows["text"].to_pylist()
        digests = [hashlib.sha256(text.encode()).hexdigest() for text in texts]
        # Texts of like length share a batch, so little of it is padding.
        longest_first = sorted(zip(digests, texts, strict=True), key=lambda pair: -len(pair[1]))
        return self.backbone_vectors(dict(longest_first), digests)
