"""What a classifier is given, and what it is. To add one, subclass `Classifier` and list it in registry.py."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, TypedDict

import numpy as np

from aghe.classify.folds import Fold
from aghe.classify.predictions import Predictions
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.graph.graph import Graph, Labels, Nodes
from aghe.recipe.recipe import Recipe


@dataclass(frozen=True)
class Problem:
    """The labelled nodes of one type, and what may be known of them.

    Attributes:
        vectors: What every classifier reads, (nodes, width). SeHGNN can do without.
        feature_blocks: Each node type's own encoded features, by name. Only SeHGNN reads them, and the graph's edges.
    """

    graph: Graph
    node_type: str
    vectors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    feature_blocks: Mapping[str, Mapping[str, MaskedMatrix]] = field(default_factory=dict)

    @property
    def nodes(self) -> Nodes:
        return self.graph.nodes[self.node_type]

    @property
    def labels(self) -> Labels:
        assert self.nodes.labels
        return self.nodes.labels


class MetapathImportance(TypedDict):
    """A metapath's share of SeHGNN's attention, and how much the validation loss rises without it."""

    metapath: str
    attention: float
    loss_without: float


class FitFacts(TypedDict, total=False):
    """How predictions were made. These keys appear in the rows of `evaluate`."""

    method: str
    notes: list[str]
    tuned: list[dict[str, float]]  # The settings chosen in each fold.
    validation_micro_f1: list[float]  # This and the rest are SeHGNN's.
    epochs: list[int]
    metapaths: list[MetapathImportance]


class Classifier(ABC):
    """A model that is fitted anew on each fold. Its settings, if any, are the recipe's table of the same name."""

    # For --tune: the factors to try on each setting. The first is 1, so the recipe's own setting wins ties.
    tuning_factors: ClassVar[Mapping[str, tuple[float, ...]]] = {}
    tuning_folds: ClassVar[int] = 1  # How many of the inner folds judge a candidate.

    def __init__(self, recipe: Recipe, runtime: Runtime) -> None:
        self.recipe = recipe
        self.runtime = runtime
        self.facts: FitFacts = {}

    @abstractmethod
    def predict(self, problem: Problem, folds: Sequence[Fold]) -> Iterator[Predictions]:
        """For each fold in turn, the predictions for its test nodes. By the last, `facts` is filled in.

        The folds come together so that they can share work, but no fold may read labels outside its training nodes.
        """
