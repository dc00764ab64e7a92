"""What stages 1 to 3 offer to stages 4 and 5: a graph, its features and embeddings, each computed on demand."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np

from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.errors import check_choice
from aghe.graph.graph import Content, Graph, Modality
from aghe.graph.outline import EdgesOutline, NodesOutline, Outline
from aghe.io.images.locate import Located
from aghe.io.result import Compute, Result, Stage
from aghe.recipe.recipe import Recipe
from aghe.results import Drift, EmbeddingInfo

if TYPE_CHECKING:
    from aghe.compose.inputs import CompositionInputs
    from aghe.encode.encoder import Encoder

Owners = Literal["nodes", "edges"]


@dataclass(frozen=True)
class FeatureBlock:
    """One encoder's input, such as the text of films."""

    of: Owners
    owner: str  # The node type or relation.
    part: str  # The name of the content within its owner.
    modality: Modality
    digest: str
    content: Callable[[], Content]
    altered: bool = False  # Whether a view hides some of it.

    @property
    def name(self) -> str:
        return f"{self.owner}.{self.part}" if self.of == "nodes" else f"{self.owner}.edge_{self.part}"


@dataclass(frozen=True, eq=False)
class Embedding(Mapping[str, np.ndarray]):
    """A read-only float32 matrix for each node type, (nodes, dimensions), with rows in the order of the graph's ids."""

    composition: str
    result: Result
    space: str
    drift: Mapping[str, Drift] | None = None
    stored: bool = False  # Whether it is part of a stored space, and not a try with other settings or fewer edges.

    @property
    def info(self) -> EmbeddingInfo:
        """How the vectors were made."""
        info = {"composition": self.composition, **self.result.info, "space": self.space, "drift": self.drift}
        return cast(EmbeddingInfo, info)

    def block(self, node_type: str) -> MaskedMatrix:
        """A type's vectors, with the mask of the nodes that had anything to embed."""
        check_choice("node type", node_type, list(self))
        return MaskedMatrix.load(self.result.folder / node_type)

    def __getitem__(self, node_type: str) -> np.ndarray:
        return self.block(node_type).values

    def __contains__(self, node_type: object) -> bool:
        return node_type in self.result.info["dims"]

    def __iter__(self) -> Iterator[str]:
        return iter(self.result.info["dims"])

    def __len__(self) -> int:
        return len(self.result.info["dims"])


class EmbeddedGraph(ABC):
    """A graph with all that is computed from it. Where results are kept is not its users' concern.

    The `with` and `without` methods give views, which embed again whatever the difference touches. That is how an
    evaluation makes sure that no vector has seen a held-out link.
    """

    recipe: Recipe
    runtime: Runtime

    @property
    @abstractmethod
    def graph(self) -> Graph: ...

    @property
    @abstractmethod
    def outline(self) -> Outline:
        """Counts and digests, which cover only the edges that this view sees."""

    @property
    @abstractmethod
    def built(self) -> Result:
        """The whole graph as stage 1 left it. Its info has the `notes` and the digests of the `inputs`."""

    @property
    @abstractmethod
    def default_composition(self) -> str: ...

    @abstractmethod
    def images(self, node_type: str) -> Located:
        """The type's image files, as far as they can be had without a download."""

    @abstractmethod
    def blocks(self, of: Owners = "nodes") -> list[FeatureBlock]:
        """The content `of` the nodes or the edges that this view sees."""

    @abstractmethod
    def encoder(self, modality: Modality) -> "Encoder":
        """The encoder that made the modality's features, for a query to pass through."""

    @abstractmethod
    def features(self, block: FeatureBlock) -> Result:
        """The encoded block. Its folder has the masked matrix `features`, and the encoder's `state`."""

    @abstractmethod
    def walks(self) -> Result:
        """MetaPath2Vec's vectors. Its folder has a masked matrix named for each node type."""

    @abstractmethod
    def embedding(self, composition: str | None = None) -> Embedding:
        """The vectors of a composition; by default of the one embedded last."""

    @abstractmethod
    def composition_inputs(self, composition: str) -> "CompositionInputs":
        """The features and walks that a composition is made of, loaded."""

    @abstractmethod
    def cached(self, stage: Stage, inputs: Any, compute: Compute) -> Result:
        """What `compute` writes, computed only once for `inputs`: plain values that name all that it depends on."""

    @abstractmethod
    def fitted(self, stage: Stage, embedding: Embedding, inputs: Any, compute: Compute) -> Result:
        """As `cached`, for what is fitted once on an embedding and then kept with its space while the graph changes."""

    @abstractmethod
    def with_settings(self, **settings: Any) -> Self:
        """A view with other values for top-level keys of the recipe, such as `seed`."""

    @abstractmethod
    def without_content(self, names: Iterable[str]) -> Self:
        """A view that hides modalities, and number columns written as type.column."""

    @abstractmethod
    def without_edges(self, held_out: Mapping[str, np.ndarray]) -> Self:
        """A view less the edges that each relation's mask marks. A mask is over the edges that this view sees."""

    def without_relation(self, relation: str) -> Self:
        return self.without_edges({relation: np.ones(self.outline.edges[relation].count, bool)})

    def load_features(self, blocks: Iterable[FeatureBlock]) -> dict[str, dict[str, MaskedMatrix]]:
        """The encoded `blocks`, by owner and then by name."""
        features: dict[str, dict[str, MaskedMatrix]] = {}
        for block in blocks:
            matrix = MaskedMatrix.load(self.features(block).folder / "features")
            features.setdefault(block.owner, {})[block.name] = matrix
        return features

    def modalities(self) -> list[str]:
        outlines: list[NodesOutline | EdgesOutline] = [*self.outline.nodes.values(), *self.outline.edges.values()]
        found: list[str] = [content.modality for outline in outlines for content in outline.content.values()]
        if any(node.subgraph for node in self.recipe.nodes.values()):
            found.append("subgraph")
        return list(dict.fromkeys(found))

    def main_types(self) -> list[str]:
        """The catalogue's items: the labelled types, or else the recommended one, or else the one with most content."""
        nodes = self.outline.nodes
        labelled = [name for name, outline in nodes.items() if outline.classes]
        if labelled:
            return labelled
        relation = next(iter(self.recipe.recommend.weighted_relations()), None)
        if relation in self.outline.edges:
            return [self.outline.edges[relation].target]

        def richness(node_type: str) -> tuple[bool, int]:
            parts = nodes[node_type].content
            return any("text" in part for part in parts), len(parts)

        return [max(nodes, key=richness)]
