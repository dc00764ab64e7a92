"""Stage 2: what every encoder does, and which one a modality gets."""

import pkgutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pyarrow as pa

from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.graph.graph import Content, Modality
from aghe.io.state import State
from aghe.recipe.recipe import Recipe

Settings = TypeVar("Settings")
Inputs = TypeVar("Inputs")

# By modality, and by the name that the recipe's `encoder` key gives. None stands for any other name, or for no key.
# A class is imported when it is needed, so a catalogue without text or images never loads transformers.
ENCODERS: dict[tuple[Modality, str | None], str] = {
    ("text", "tfidf"): "aghe.encode.tfidf:TfidfEncoder",
    ("text", None): "aghe.encode.text:TextEncoder",
    ("image", "pixels"): "aghe.encode.pixels:PixelEncoder",
    ("image", None): "aghe.encode.image:ImageEncoder",
    ("subgraph", None): "aghe.encode.subgraph:SubgraphEncoder",
    ("numbers", None): "aghe.encode.numbers:NumberEncoder",
    ("categories", None): "aghe.encode.categories:CategoryEncoder",
    ("vectors", None): "aghe.encode.vectors:VectorEncoder",
}


@dataclass
class Encoder(ABC, Generic[Settings, Inputs]):
    """Turns the content of one modality into vectors. To add one, subclass this and list it in `ENCODERS`.

    Attributes:
        settings: The recipe's table for the modality, or None where it has none.
        seed: Decides all that is random in `fit`.
        runtime: The device and threads to use.
    """

    settings: Settings
    seed: int
    runtime: Runtime

    @abstractmethod
    def read(self, rows: pa.Table) -> Inputs:
        """The work on `rows` that learns nothing, such as a backbone's pass. No row is empty."""

    @abstractmethod
    def fit(self, inputs: Inputs) -> State:
        """Learn from what `read` returned."""

    @abstractmethod
    def transform(self, state: State, inputs: Inputs) -> np.ndarray:
        """(rows, width), from the `state` that `fit` returned. The rows may be others than it saw."""

    def for_queries(self) -> Self:
        """The encoder for what users search with, which it must not keep: a server would fill the disk with it."""
        return self

    def as_fitted(self, state: State) -> Self:
        """The encoder whose `read` gives what `state` was fitted to, which matters once `read` has been changed."""
        return self


def encode(encoder: Encoder, content: Content, state: State | None = None) -> tuple[MaskedMatrix, State]:
    """Encode the rows of `content` that are filled, with `state` if given, or else fitting `encoder` to them.

    Returns:
        The features, (rows, width), in which empty rows are marked as missing; and the state.
    """
    if state is not None:
        encoder = encoder.as_fitted(state)
    filled = content.filled()
    inputs = encoder.read(content.columns.filter(filled))
    if state is None:
        state = encoder.fit(inputs)
    return MaskedMatrix.spread(encoder.transform(state, inputs), filled), state


def make_encoder(modality: Modality, recipe: Recipe, runtime: Runtime) -> Encoder:
    """The encoder that `recipe` chooses for `modality`, set to work as `runtime` says."""
    name = encoder_settings(modality, recipe).get("encoder")
    encoder_class = pkgutil.resolve_name(ENCODERS.get((modality, name)) or ENCODERS[modality, None])
    return encoder_class(getattr(recipe, modality, None), recipe.seed, runtime)


def encoder_settings(modality: Modality, recipe: Recipe) -> dict[str, Any]:
    """The keys of `recipe` that bear on the features of `modality`, with their defaults filled in."""
    settings = getattr(recipe, modality, None)
    return settings.model_dump() if settings else {}


def is_pretrained(modality: Modality, recipe: Recipe) -> bool:
    """Whether `recipe` names a pretrained model for `modality`, as opposed to one of aghe's own encoders."""
    return (modality, encoder_settings(modality, recipe).get("encoder")) not in ENCODERS
