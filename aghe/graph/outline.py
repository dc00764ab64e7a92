"""A graph's counts, and a digest of each of its pieces: enough to name results without loading the graph."""

from typing import Any

from pydantic import BaseModel

from aghe.graph.feedback import FeedbackRule
from aghe.graph.graph import Modality


class ContentOutline(BaseModel):
    modality: Modality
    filled: int
    digest: str


class NodesOutline(BaseModel):
    count: int
    ids: str  # A digest of ids and names.
    isolated: int
    classes: dict[str, int] | None
    labelled: int
    targets: str  # A digest of class numbers, groups and the given split.
    content: dict[str, ContentOutline]


class EdgesOutline(BaseModel):
    count: int
    source: str
    target: str
    damping: str
    undirected: bool
    feedback_rule: FeedbackRule = "events"
    digest: str
    content: dict[str, ContentOutline]


class Outline(BaseModel):
    nodes: dict[str, NodesOutline]
    edges: dict[str, EdgesOutline]

    @property
    def structure(self) -> list[Any]:
        """All that walks and means depend on."""
        counts = {name: nodes.count for name, nodes in self.nodes.items()}
        relations = {
            name: edges.model_dump(exclude={"count", "content"}, exclude_defaults=True)
            for name, edges in self.edges.items()
        }
        return [counts, relations]
