"""The shape of manifest.json, which says what an export holds and how it was made."""

from typing import Any, TypedDict

MANIFEST = "manifest.json"


class Model(TypedDict):
    """The encoder of one modality."""

    name: str
    revision: str | None


class NodeType(TypedDict):
    count: int
    classes: dict[str, int] | None  # How many nodes each label has.


class Relation(TypedDict):
    source: str
    target: str
    count: int
    undirected: bool


class Split(TypedDict):
    """How a benchmark's links were divided."""

    relation: str
    by: str
    links: dict[str, int]  # How many each of "train", "valid" and "test" has.
    vectors_from: str
    left_out: Any  # The columns that total up the interactions, which would leak the held-out ones.


class Written(TypedDict):
    """The last export of one format into a folder."""

    key: str  # Equal keys mean equal files.
    files: dict[str, str]  # The SHA-256 of each file, by its path in the folder.


class Manifest(TypedDict):
    """On disk it also has `exports`: a `Written` for each format in the folder."""

    aghe: str  # The version that wrote it.
    recipe: dict[str, Any]
    settings: dict[str, Any]
    models: dict[str, Model]  # By modality.
    inputs: dict[str, str]  # The SHA-256 of each source file.
    nodes: dict[str, NodeType]
    edges: dict[str, Relation]
    space: str
    drift: dict[str, Any] | None
    embeddings: list[dict[str, Any]]  # The `info` of each.
    predictions: dict[str, Any] | None
    float16: bool
    split: Split | None
