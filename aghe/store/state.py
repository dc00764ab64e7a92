"""What `workspace.json` holds. One rename replaces all of it, so a killed command changes nothing."""

from pathlib import Path

from pydantic import BaseModel

from aghe.evaluate.prediction import PredictionChoice
from aghe.store.spaces import Space, StatedRecipe

FORMAT = 2


class Source(BaseModel):
    """Where a graph comes from."""

    recipe: StatedRecipe
    data: Path  # Where the recipe's relative paths start.
    frames: dict[str, str | None] = {}  # The key of each table given from Python; None where format 1 kept none.
    graph: str | None = None  # The key of a graph that was given whole, or encoded by the user's own functions.


class AddedFile(BaseModel):
    """The rows of one `aghe add`, in additions/<table>/<name>."""

    table: str
    name: str
    digest: str
    retired: list[int] = []  # Rows that were withdrawn, or that the table itself has gained since.

    @property
    def path(self) -> str:
        return f"{self.table}/{self.name}"


class WorkspaceState(BaseModel):
    aghe_workspace_format: int = FORMAT
    location: Path  # Where the workspace was when the paths below were true.
    source: Source | None = None
    graph: str | None = None  # The key of the last `build-graph`.
    additions: list[AddedFile] = []
    current: str | None = None
    spaces: dict[str, Space] = {}
    predicted: PredictionChoice | None = None  # Exports carry these predictions.

    @property
    def space(self) -> Space | None:
        return self.spaces[self.current] if self.current else None

    def make_current(self, space: Space) -> None:
        self.spaces[space.id] = space
        self.current = space.id
