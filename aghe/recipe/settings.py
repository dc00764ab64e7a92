"""The keys of a recipe that set up the models. They live here so that reading a recipe imports no model."""

import re
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from aghe.recipe.base import Columns, Strict


class EncoderSettings(Strict):
    """What [text] and [image] share. `encoder` is a model's name or folder, or one of aghe's own encoders."""

    encoder: str
    revision: str | None = None
    dim: int = Field(default=320, ge=1, le=4096)
    autoencoder: bool = True
    precision: Literal["auto", "float32"] = "auto"


class TextSettings(EncoderSettings):
    encoder: str = "intfloat/e5-small-v2"
    prefix: str | None = None

    def stated_prefix(self) -> str:
        """E5 models were trained with a prefix, and their cards ask for "query: " where vectors serve as features."""
        if self.prefix is not None:
            return self.prefix
        is_e5 = re.search(r"(^|[/\\-])e5-", self.encoder.lower())
        return "query: " if is_e5 else ""


class ImageSettings(EncoderSettings):
    encoder: str = "facebook/dinov2-small"
    patches: int | None = Field(default=None, ge=16, le=1400)


class ImageSourceSettings(Strict):
    allow_private_hosts: bool = False
    allow_folders: Columns = []
    max_megabytes: float = Field(default=50, gt=0)
    timeout: float = Field(default=30, gt=0)
    connections: int = Field(default=16, ge=1, le=256)
    revalidate_hours: float = Field(default=24, ge=0)
    placeholder_count: int = Field(default=8, ge=2)


class VectorSettings(Strict):
    dim: int = Field(default=512, ge=1, le=8192)


class SubgraphSettings(Strict):
    dim: int = Field(default=32, ge=2, le=512)
    max_nodes: int = Field(default=200, ge=2, le=2000)


class MetapathSettings(Strict):
    paths: list[list[str]] = []
    dim: int = Field(default=128, ge=1, le=2048)
    walk_length: int = Field(default=80, ge=2, le=1000)
    walks_per_node: int = Field(default=5, ge=1, le=10_000)
    window: int = Field(default=5, ge=1, le=100)
    negatives: int = Field(default=5, ge=1, le=100)
    epochs: int = Field(default=1, ge=1, le=1000)
    learning_rate: float = Field(default=0.04, gt=0, le=0.5)
    max_steps: int = Field(default=200_000_000, ge=1)
    typed_negatives: bool = False
    kernel: Literal["numba", "triton"] = "numba"


class SehgnnSettings(Strict):
    hops: int = Field(default=2, ge=1, le=8)
    max_paths: int = Field(default=64, ge=1, le=1000)
    memory_gb: float = Field(default=2, gt=0)
    label_hops: int = Field(default=2, ge=0, le=8)
    features: int = Field(default=128, ge=1)
    width: int = Field(default=64, ge=4, le=4096)
    with_full: bool = True
    members: int = Field(default=1, ge=1, le=32)
    projection_layers: int = Field(default=1, ge=0, le=8)
    head_layers: int = Field(default=2, ge=1, le=8)
    fusion: Literal["transformer", "weighted_sum"] = "transformer"
    dropout: float = Field(default=0.5, ge=0, le=0.9)
    input_dropout: float = Field(default=0.3, ge=0, le=0.9)
    path_dropout: float = Field(default=0.4, ge=0, le=0.9)
    smoothing: float = Field(default=0.1, ge=0, le=0.5)
    learning_rate: float = Field(default=0.002, gt=0, le=1)
    weight_decay: float = Field(default=1.0, ge=0)
    batch: int = Field(default=256, ge=1)
    epochs: int = Field(default=200, ge=1)
    patience: int = Field(default=10, ge=1)
    stages: int = Field(default=1, ge=1, le=10)
    confidence: float = Field(default=0.75, ge=0, le=1)
    precision: Literal["auto", "float32"] = "auto"


class EvaluateSettings(Strict):
    given_seeds: list[NonNegativeInt] = Field(default=[1, 2, 3, 4, 5], min_length=1)
    validation: float = Field(default=0, ge=0, lt=1)
    max_nodes: int = Field(default=100_000, ge=10)


class FullSettings(Strict):
    dim: int = Field(default=256, ge=1, le=4096)
    agreement: float = Field(default=0.5, ge=0)
    flatten: float = Field(default=0.1, ge=0, le=0.5)
    peers: float = Field(default=0.4, ge=0)
    neighbours: float = Field(default=0.1, ge=0)
    metapath: float = Field(default=0.15, ge=0)
    weights: dict[Literal["text", "image", "numbers", "categories", "vectors", "subgraph"], NonNegativeFloat] = {}

    def weight(self, modality: str) -> float:
        """How much the features of `modality` count."""
        weights = {"numbers": 0.5, "categories": 0.25} | dict(self.weights.items())
        return weights.get(modality, 1.0)


class SvmSettings(Strict):
    c: float = Field(default=1.0, gt=0)
    gamma: float = Field(default=1.0, gt=0)
    exact_rows: int = Field(default=10_000, ge=1)


class XgboostSettings(Strict):
    rounds: int = Field(default=150, ge=1)
    depth: int = Field(default=4, ge=1, le=16)
    learning_rate: float = Field(default=0.12, gt=0, le=1)
    column_share: float = Field(default=0.2, gt=0, le=1)
    bins: int = Field(default=32, ge=2, le=512)


class RetrievalSettings(Strict):
    dim: int = Field(default=256, ge=8, le=256)
    encoder: Literal["auto", "set", "sequence"] = "auto"
    temperature: float | None = Field(default=None, ge=0.02, le=1)
    max_steps: int | None = Field(default=None, ge=1)
    steps: int | None = Field(default=None, ge=1)
    precision: Literal["auto", "float32"] = "auto"


class RecommendSettings(Strict):
    relation: str | None = None
    relations: dict[str, PositiveFloat] = {}
    liked_from: float | None = None
    totals: Columns | None = None
    available: str | None = None
    rerank: bool = True
    repeats: bool | Literal["auto"] = "auto"
    ease_limit: int = Field(default=8000, ge=0)
    evaluated_users: int = Field(default=2000, ge=1)

    def weighted_relations(self) -> dict[str, float]:
        """`relation` first, or else the heaviest."""
        weights = {self.relation: max(self.relations.values(), default=1.0)} if self.relation else {}
        return weights | dict(sorted(self.relations.items(), key=lambda item: -item[1]))
