"""Stage 2: what every encoder does, and which one a modality gets."""

from typing import Any, Protocol

import pyarrow as pa

from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.graph.graph import Content, Modality
from aghe.io.state import State
from aghe.recipe.recipe import Recipe

WITHOUT_DOWNLOAD = {"text": "tfidf", "image": "pixels"}


class Encoder(Protocol):
    def read(self, rows: pa.Table) -> Any:
        """The work that learns nothing, such as a backbone's pass. No row is empty."""

    def fit(self, inputs: Any) -> State: ...

    def transform(self, state: State, inputs: Any) -> Any:
        """A matrix with a row for each input."""


def encode(encoder: Encoder, content: Content, state: State | None = None) -> tuple[MaskedMatrix, State]:
    """Encode the rows that have content, with `state` if given, or else fitting it to them."""
    filled = content.filled()
    inputs = encoder.read(content.columns.filter(filled))
    state = encoder.fit(inputs) if state is None else state
    return MaskedMatrix.spread(encoder.transform(state, inputs), filled), state


def encoder_settings(modality: Modality, recipe: Recipe) -> dict[str, Any]:
    return {} if modality in ("numbers", "categories") else getattr(recipe, modality).model_dump()


def make_encoder(modality: Modality, recipe: Recipe, runtime: Runtime) -> Encoder:
    """Each import is late, so that a catalogue without text or images never loads transformers."""
    match modality:
        case "text" if recipe.text.encoder == WITHOUT_DOWNLOAD["text"]:
            from aghe.encode.tfidf import TfidfEncoder

            return TfidfEncoder(recipe.text, recipe.seed, runtime)
        case "text":
            from aghe.encode.text import TextEncoder

            return TextEncoder(recipe.text, recipe.seed, runtime)
        case "image" if recipe.image.encoder == WITHOUT_DOWNLOAD["image"]:
            from aghe.encode.pixels import PixelEncoder

            return PixelEncoder(recipe.image, recipe.seed, runtime)
        case "image":
            from aghe.encode.image import ImageEncoder

            return ImageEncoder(recipe.image, recipe.seed, runtime)
        case "subgraph":
            from aghe.encode.subgraph import SubgraphEncoder

            return SubgraphEncoder(recipe.subgraph, recipe.seed, runtime)
        case "numbers":
            from aghe.encode.numbers import NumberEncoder

            return NumberEncoder()
        case "categories":
            from aghe.encode.categories import CategoryEncoder

            return CategoryEncoder(recipe.seed)
        case "vectors":
            from aghe.encode.vectors import VectorEncoder

            return VectorEncoder(recipe.vectors, recipe.seed)
