"""The part of the Python API for a program that stays up, as `aghe serve` does."""

import io
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from aghe.compose.composition import DEFAULT, RETRIEVAL, canonical
from aghe.compose.embedded import EmbeddedGraph
from aghe.errors import AgheError, check_choice, some
from aghe.pipeline.spaces.tracker import SpaceTracker
from aghe.rankings import Ids, Rankings, listed_ids
from aghe.search.lookup import SCANS_BEFORE_HASHING, Lookup
from aghe.store.spaces import Space

log = logging.getLogger(__name__)


class Resident(Rankings):
    """Single vectors, loading ahead of the first request, and noticing updates."""

    def __init__(self, tracker: SpaceTracker) -> None:
        super().__init__(tracker)
        self._opened_at = tracker.workspace.stamp()
        if tracker.pinned and tracker.pinned != tracker.workspace.state():
            self._opened_at = b""  # An update landed while the project was being opened.

    @property
    def space(self) -> str | None:
        """The id of the space that the vectors are in, or None before anything is embedded."""
        space = self._space()
        return space.id if space else None

    def is_stale(self) -> bool:
        """Whether the workspace has changed since the project was opened, as after `aghe update`. It costs little."""
        return self._tracker.workspace.stamp() != self._opened_at

    def unfitted(self) -> list[str]:
        """The compositions that `similar` and `recommend` would have to fit before they could answer."""
        space = self._space()
        needed = [(space and space.default) or DEFAULT]
        if self._tracker.source.recipe.resolve().recommend.weighted_relations():
            needed.append(RETRIEVAL)
        return [name for name in dict.fromkeys(needed) if space is None or name not in space.compositions]

    def vector(self, node: Any = None, *, history: Ids = None, composition: str | None = None) -> np.ndarray:
        """One vector, (dimensions,), as exports have them.

        Args:
            node: An id, a name or type:id.
            history: In place of `node`: a visitor's items, oldest first. The vector is then a user's in `retrieval`.
            composition: One that is embedded. By default `retrieval` if it is, and otherwise the one embedded last.
        """
        if (node is None) == (history is None):
            raise AgheError("Give either an id or a history.")
        if history is not None:
            if composition not in (None, RETRIEVAL):
                raise AgheError(f"A history has a vector only in {RETRIEVAL}.")
            return self._service().vector_of(listed_ids(history) or [])
        name = self._embedded(composition)
        lookup, vectors = self._kept(("vectors", name), lambda source: _with_lookup(source, name))
        found = lookup.find(str(node))
        if found.type not in vectors:
            raise AgheError(f"{name} has no vectors for {found.type} nodes, only for {some(list(vectors))}.")
        return np.array(vectors[found.type][found.row])

    def warm_up(self) -> None:
        """Load now what the first `recommend`, `similar`, `search` and `vector` would, and fit what is lacking."""
        with self._tracker.pipeline() as source:
            embedding = source.embedding()
        node_type = next((name for name in source.main_types() if name in embedding), next(iter(embedding)))
        first_embedded = np.flatnonzero(embedding.block(node_type).present)[:1]
        # Ids are hashed only once several have been looked up.
        for _ in range(SCANS_BEFORE_HASHING + 1):
            if source.recipe.recommend.weighted_relations():
                self._warm_recommender(source)
            for node in source.graph.nodes[node_type].ids.take(first_embedded).to_pylist():
                with suppress(AgheError):  # What this node lacks, others may have. All is loaded by then.
                    self.similar(f"{node_type}:{node}")
                    self.vector(f"{node_type}:{node}")
        self._warm_search(source, node_type)

    def _warm_recommender(self, source: EmbeddedGraph) -> None:
        links = source.graph.edges[self._service().parts.target.main]
        user = source.graph.nodes[links.source_type].ids[links.source[0]].as_py()
        item = source.graph.nodes[links.target_type].ids[links.target[0]].as_py()
        self.recommend(user, history=[item], explain=True)

    def _warm_search(self, source: EmbeddedGraph, node_type: str) -> None:
        nodes = source.graph.nodes[node_type]
        words = " ".join(nodes.words(np.arange(min(len(nodes), 10))))
        try:
            if "text" in source.modalities():
                self.search(words.strip() or "text")
            if "image" in nodes.content:
                self.search(image=_blank_picture())
        except AgheError as error:  # The other lists need no text or image model.
            log.warning("Search is not loaded: %s", error)

    def _space(self) -> Space | None:
        return (self._tracker.pinned or self._tracker.workspace.state()).space

    def _embedded(self, composition: str | None) -> str:
        space = self._space()
        if space is None:
            raise AgheError("There are no vectors yet. Run `aghe embed` first.")
        if composition is None and RETRIEVAL in space.compositions:
            return RETRIEVAL
        name = canonical(composition or space.default or DEFAULT)
        check_choice("embedded composition", name, space.compositions)
        return name


def _blank_picture() -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.new("RGB", (32, 32), "grey").save(file, "PNG")
    return file.getvalue()


def _with_lookup(source: EmbeddedGraph, composition: str) -> tuple[Lookup, Mapping[str, np.ndarray]]:
    return Lookup(source.graph), dict(source.embedding(composition))
