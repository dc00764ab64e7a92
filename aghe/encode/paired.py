"""The text tower of an image model such as SigLIP or CLIP, which puts a description beside the pictures that fit it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from aghe.compute.linalg import unit_rows
from aghe.compute.threads import limit_torch
from aghe.encode.backbone import Backbone
from aghe.encode.encoder import Encoder
from aghe.encode.hub import identify
from aghe.encode.loading import load_checkpoint
from aghe.encode.pretrained import BackboneChoice
from aghe.encode.windows import load_tokenizer
from aghe.io.state import State
from aghe.recipe.settings import ImageSettings


class TextTower(Backbone):
    """Reads the start of a text, as many tokens as the model was trained on."""

    unit = "descriptions"

    def load(self, folder: Path, settings: ImageSettings) -> None:
        checkpoint = load_checkpoint(folder)
        self.network = checkpoint.network
        self.network.vision_model = None
        checkpoint.check_whole(self.network)
        self.place(self.network)
        self.tokenizer = load_tokenizer(folder)

    def trial_input(self) -> str:
        return "a red kettle"

    def encode(self, prepared: Sequence[str]) -> np.ndarray:
        # These models were trained on lower case, and SigLIP reads the last position of a text padded to full length.
        tokens = self.tokenizer(
            [text.lower() for text in prepared],
            padding="max_length",
            truncation=True,
            max_length=self.network.config.text_config.max_position_embeddings,
            return_token_type_ids=False,
        )
        inputs = {name: torch.tensor(values, device=self.device) for name, values in tokens.items()}
        with self.inference():
            vectors = self.network.get_text_features(**inputs).pooler_output
        return unit_rows(vectors.float().cpu().numpy())


def description_vector(encoder: Encoder, state: State, text: str) -> np.ndarray:
    """(width,): a vector whose dot product with image features says how well their pictures fit `text`.

    Args:
        encoder: The image encoder that made the features. Its model has a text tower.
        state: What it fitted.
        text: The description.
    """
    settings = encoder.settings
    runtime = encoder.runtime
    model = identify(settings.encoder, settings.revision, runtime.offline)
    limit_torch(runtime.threads)
    (vector,) = BackboneChoice(TextTower, model, settings).loaded(runtime)([text])
    # Texts lie far from pictures, so the pictures' mean must not be taken off: it is only projected on their axes.
    return vector @ state["network.axes"] if "network.axes" in state else vector
