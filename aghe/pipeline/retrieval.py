"""The `retrieval` composition as a stored result. Unlike the others it is fitted for users and items together."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aghe.compose.change import GraphChange
from aghe.compose.composition import RETRIEVAL
from aghe.errors import AgheError
from aghe.io.result import Result, Stage
from aghe.pipeline.compositions import Plan
from aghe.recipe.fitted import settings_in
from aghe.recommend.target import Target, retrieval_blocks

if TYPE_CHECKING:
    from aghe.pipeline.pipeline import Pipeline

FIT = Stage("retrieval", version=2)
FITTED_KEYS = ("seed", "retrieval", *(f"recommend.{key}" for key in ("relation", "relations", "liked_from", "totals")))


@dataclass(frozen=True)
class RetrievalPlan(Plan):
    @classmethod
    def of_graph(cls, pipeline: "Pipeline", dim: int | None) -> "RetrievalPlan":
        if dim is not None:
            raise AgheError(f"--dim does not apply to {RETRIEVAL}. Set its width with --set retrieval.dim={dim}.")
        target = Target.of(pipeline.graph.schema, pipeline.recipe.recommend)
        return cls(pipeline, RETRIEVAL, None, retrieval_blocks(pipeline, target), walks=False)

    def _own_settings(self) -> dict[str, Any]:
        return settings_in(self.pipeline.recipe, FITTED_KEYS)

    def _input_keys(self) -> dict[str, str]:
        """The ids draw the validation links."""
        ids = {f"ids of {name}": nodes.ids for name, nodes in self.pipeline.outline.nodes.items()}
        return super()._input_keys() | ids | {"version": str(FIT.version)}

    def _fit_into(self, folder: Path) -> dict[str, Any]:
        from aghe.recommend.embedding import fit_retrieval

        return fit_retrieval(self.pipeline, folder) | self._encoders()

    def _place_into(self, folder: Path, fitted: Result, change: GraphChange) -> dict[str, Any]:
        from aghe.recommend.embedding import place_retrieval

        return place_retrieval(self.pipeline, fitted, change, folder) | self._encoders()
