"""`aghe search`: the nodes whose text is nearest to a query."""

from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from aghe.compose.embedded import EmbeddedGraph
from aghe.compute.linalg import unit_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.encode.encoder import Encoder, encode
from aghe.errors import AgheError, check_choice
from aghe.graph.graph import Content
from aghe.io.result import Stage
from aghe.io.state import State, load_state, save_state
from aghe.io.tables.text import TEXT
from aghe.search.catalogue import Catalogue, RuleOptions
from aghe.search.index import Index
from aghe.search.ranking import ranked
from aghe.search.stored import stored_index

QUERY = Stage("query")
NO_WORDS = "\0"  # Text that no vocabulary has.


class TextSearch:
    """Search by meaning among the nodes of `node_type`, by default the items. Keep it between requests.

    A node's score is the cosine between the query and its text; with several passages, the mean of their cosines.
    """

    def __init__(self, source: EmbeddedGraph, node_type: str | None = None) -> None:
        blocks = [block for block in source.without_content(["image"]).blocks() if block.modality == "text"]
        if not blocks:
            raise AgheError("Search needs a node type with text.")
        owners = [block.owner for block in blocks]
        main_owners = [name for name in source.main_types() if name in owners]
        self.node_type = node_type or (main_owners or owners)[0]
        check_choice("node type with text called", self.node_type, owners)

        self._source = source
        self._catalogue = Catalogue(source.graph, source.recipe, self.node_type)
        self._passages = {block.name: source.features(block) for block in blocks if block.owner == self.node_type}
        self._index = cache(self._make_index)

    def search(self, text: str, k: int, options: RuleOptions) -> pa.Table:
        """The `k` nodes nearest to `text`, under the rules in `options`."""
        if not text.strip():
            raise AgheError("Search needs a query.")
        rules = self._catalogue.rules(options)
        by_passage = self._query_by_passage(text)
        if not by_passage:
            raise AgheError(f'None of the words of "{text:.100}" is in the catalogue\'s vocabulary.')

        index = self._index(tuple(by_passage))
        query = np.concatenate(list(by_passage.values()))[None]
        lists = rules.fill(lambda _, width: index.search(query, width, rules.allowed), 1, k)
        return ranked(pa.array([text], TEXT), self._source.graph.nodes[self.node_type], *lists, type=self.node_type)

    def scores(self, text: str) -> np.ndarray:
        """(nodes,): every node's score for `text`, or minus infinity where the two cannot be compared."""
        by_passage = self._query_by_passage(text)
        if not by_passage:
            return np.full(len(self._source.graph.nodes[self.node_type]), -np.inf)
        return self._index(tuple(by_passage)).scores(np.concatenate(list(by_passage.values())))

    @cached_property
    def _encoder(self) -> Encoder:
        return self._source.encoder("text").for_queries()

    @cached_property
    def _states(self) -> dict[str, State]:
        return {name: load_state(result.folder / "state") for name, result in self._passages.items()}

    def _query_by_passage(self, text: str) -> dict[str, np.ndarray]:
        if not self._source.runtime.keep_queries:
            return self._encode_by_passage(text)

        def write(folder: Path) -> dict[str, object]:
            save_state(self._encode_by_passage(text), folder / "query")
            return {}

        passages = {name: result.key for name, result in self._passages.items()}
        kept = load_state(self._source.cached(QUERY, [passages, text], write).folder / "query")
        return {name: kept[name] for name in passages if name in kept}

    def _encode_by_passage(self, text: str) -> dict[str, np.ndarray]:
        encoded = {name: self._encode(text, state) for name, state in self._states.items()}
        return {name: vector for name, vector in encoded.items() if vector is not None}

    def _encode(self, text: str, state: State) -> np.ndarray | None:
        """The query's direction among one passage's features, or None if that passage has none of its words."""
        encoded, _ = encode(self._encoder, Content("text", pa.table({"text": [text, NO_WORDS]})), state)
        query, blank = encoded.values
        return None if np.allclose(query, blank) else unit_rows(query[None])[0]

    def _make_index(self, passages: tuple[str, ...]) -> Index:
        """The passages' directions side by side, scaled so that one inner product gives the mean of their cosines."""
        results = [self._passages[name] for name in passages]
        features = [MaskedMatrix.load(result.folder / "features") for result in results]
        counts = np.stack([matrix.present for matrix in features]).sum(axis=0, dtype=np.float32)
        values = np.hstack([unit_rows(matrix.values) for matrix in features])
        values /= np.maximum(counts, 1)[:, None]
        return stored_index(self._source, MaskedMatrix(values, counts > 0), [result.key for result in results])
