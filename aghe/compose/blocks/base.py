"""What a block of a composition is. To add one, subclass `Block` in a new file and list it in composition.py."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from aghe.compose.fusion import Piece
from aghe.compose.inputs import CompositionInputs
from aghe.io.state import State
from aghe.recipe.recipe import Recipe


@dataclass(frozen=True)
class Needs:
    """Which of the `CompositionInputs` must be computed."""

    node_features: bool = False
    edge_features: bool = False
    walks: bool = False


@dataclass(frozen=True)
class Reduction:
    """How a block's pieces are reduced: see `fit_fusion`. A `dim` of None keeps every column."""

    dim: int | None = None
    flatten: float = 0


class Block(ABC):
    """One term of a composition such as "agg+metapath".

    Its module is loaded even when its vectors are already stored, so it imports heavy libraries inside `pieces`.
    """

    # Completes "The block is skipped, as ...".
    lacking = "there are no text, images, numbers, categories or vectors within reach"
    # The recipe's dotted keys that it is fitted with. A table's name stands for all its keys.
    setting_keys: tuple[str, ...] = ()

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    @abstractmethod
    def pieces(self, inputs: CompositionInputs, node_type: str, fitted: State) -> Iterator[Piece]:
        """The matrices that describe the nodes of `node_type`, each (nodes, any width), to be scaled and joined.

        A block that learns something uses what it finds in `fitted`, and otherwise fits it and puts it there.
        """

    def needs(self) -> Needs:
        """The inputs that `pieces` reads."""
        return Needs(node_features=True)

    def reduction(self) -> Reduction:
        """What is done with its pieces when no width is asked for."""
        return Reduction()

    def notes(self, inputs: CompositionInputs, node_type: str) -> list[str]:
        """What the user should know about its vectors for `node_type`."""
        return []
