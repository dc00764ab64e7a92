"""A space: everything that was fitted, with the settings that fitted it, and the graph as it was last placed in it."""

from typing import Any

from pydantic import BaseModel

from aghe.io.result import Result
from aghe.recipe.load import validate, with_overrides
from aghe.recipe.recipe import Recipe


class Ref(BaseModel):
    """A result in the workspace's `spaces` folder. The checksum tells it from one that was computed again."""

    key: str
    checksum: str

    @classmethod
    def to(cls, result: Result) -> "Ref":
        return cls(key=result.key, checksum=result.checksum)


class StoredComposition(BaseModel):
    vectors: Ref
    dim: int | None  # As it was asked for.
    space: str  # The id that exports give. Format 1 had one for each composition.


class StatedRecipe(BaseModel):
    """A recipe as its user stated it: the file's keys, and the `--set` values over them."""

    origin: str | None  # The file's path or built-in name; None for a dict.
    keys: dict[str, Any]
    build_overrides: dict[str, Any] = {}
    embed_overrides: dict[str, Any] = {}

    @property
    def overrides(self) -> dict[str, Any]:
        return self.build_overrides | self.embed_overrides

    def resolve(self, *more: dict[str, Any]) -> Recipe:
        """The checked recipe, with `more` overrides laid over it in turn."""
        keys = self.keys
        for overrides in (self.build_overrides, self.embed_overrides, *more):
            keys = with_overrides(keys, overrides)
        return validate(keys)


class Space(BaseModel):
    id: str
    revision: str = ""  # Changes whenever vectors do, and is empty in a workspace's first fit.
    recipe: StatedRecipe
    # Every setting that a fit used, by its dotted key. It outlives a change of defaults, or a newer model on the hub.
    settings: dict[str, Any] = {}
    fitted_nodes: int
    default: str | None = None  # The composition embedded last.
    frozen: bool = False  # After `add`, the other nodes have not yet followed their new neighbours.

    graph: Ref
    images: dict[str, Ref] = {}  # By node type: the file that each reference led to.
    features: dict[str, Ref] = {}  # By feature block.
    walks: Ref | None = None
    compositions: dict[str, StoredComposition] = {}

    @property
    def dims(self) -> dict[str, int | None]:
        return {name: composition.dim for name, composition in self.compositions.items()}

    def refs(self) -> list[Ref]:
        vectors = [composition.vectors for composition in self.compositions.values()]
        walks = [self.walks] if self.walks else []
        return [self.graph, *self.images.values(), *self.features.values(), *walks, *vectors]
