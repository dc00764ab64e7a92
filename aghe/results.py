"""What the Python API returns, and `--json` prints. All are plain dicts."""

from typing import Any, NotRequired, TypedDict

Row = dict[str, Any]  # One score or comparison. Its keys depend on the task: see docs/evaluation.md.


class Note(TypedDict):
    """`about` is a file, node type or relation. `text` includes the `count`, where there is one."""

    about: str
    text: str
    count: NotRequired[int]


class GraphSummary(TypedDict):
    """Counts by node type or relation."""

    name: str
    workspace: str
    nodes: dict[str, int]
    edges: dict[str, int]
    relations: dict[str, list[str]]  # The source and target type.
    content: dict[str, dict[str, int]]  # How many nodes have each kind of content.
    labels: dict[str, dict[str, int]]
    labelled: dict[str, int]
    isolated: dict[str, int]
    notes: list[Note]


class Drift(TypedDict):
    """What the last change of the graph did to one node type's vectors."""

    new: int
    removed: int
    mean_cosine_distance: float


class EmbeddingInfo(TypedDict):
    """How a composition's vectors were made. `dims`, `empty`, `pieces` and `drift` are by node type."""

    composition: str
    space: str
    dims: dict[str, int]
    empty: dict[str, int]
    pieces: dict[str, dict[str, list[str]]]
    notes: list[str]
    encoders: dict[str, dict[str, Any]]  # By feature block: the encoder's settings, and its counts.
    metapath: dict[str, Any] | None
    inputs: dict[str, str]  # The key of each feature block's result, and of the walks'.
    drift: dict[str, Drift] | None
    frozen: NotRequired[bool]
    saw_labels: NotRequired[bool]


class Scores(TypedDict):
    results: list[Row]
    baselines: NotRequired[list[Row]]
    comparisons: NotRequired[list[Row]]
    ablations: NotRequired[list[Row]]
    files: NotRequired[list[str]]


class LabelAgreement(TypedDict):
    labelled: int
    agreement: float
    unlabelled: int
    new_labels: dict[str, int]


class PredictionSummary(TypedDict):
    composition: str
    classifier: str
    seed: int
    labels: dict[str, LabelAgreement]
    clusters: dict[str, int]
    links: dict[str, int]
    notes: list[str]


class RunSummary(Scores):
    embeddings: list[EmbeddingInfo]
    skipped: list[str]
    predictions: PredictionSummary
    exported: list[str]
    report: str


class WorkspaceInfo(GraphSummary, Scores):
    recipe: str | None
    data: str
    settings: dict[str, Any]
    space: str | None
    spaces: list[str]  # With the earlier ones, which stay until `clean`.
    composition: str | None
    compositions: list[str]
    additions: list[str]
    predicted: dict[str, Any] | None
    bytes: int


class Cleaned(TypedDict):
    removed: dict[str, int]  # The size of each result.
    bytes: int
    kept: int
    spaces: list[str]  # The earlier spaces that are removed.
    dry_run: bool
