"""Finding nodes by their pictures: those that look like a photo, or that fit a description."""

import hashlib
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from aghe.compose.embedded import EmbeddedGraph
from aghe.compute.linalg import unit_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.encode.encoder import encode
from aghe.errors import AgheError, check_choice
from aghe.graph.graph import Content
from aghe.io.state import load_state
from aghe.io.tables.text import TEXT
from aghe.search.catalogue import Catalogue, RuleOptions
from aghe.search.exact import top_k
from aghe.search.ranking import Ranking, ranked

Photo = str | Path | bytes  # A file, or its contents.


class PictureSearch:
    """Search among the nodes of a type by their image features. Keep it between requests.

    Args:
        source: The embedded graph.
        node_type: None for the catalogue's items, or else the first type that has pictures.
    """

    def __init__(self, source: EmbeddedGraph, node_type: str | None) -> None:
        blocks = {block.owner: block for block in source.blocks() if block.modality == "image"}
        if not blocks:
            raise AgheError("Search by picture needs a node type with images, and this graph has none.")
        self.node_type = node_type or next(name for name in [*source.main_types(), *blocks] if name in blocks)
        check_choice("node type with images called", self.node_type, blocks)
        folder = source.features(blocks[self.node_type]).folder
        self._features = MaskedMatrix.load(folder / "features")
        self._lengths = np.maximum(np.linalg.norm(self._features.values, axis=1), 1e-12)
        self._state = load_state(folder / "state")
        self._encoder = source.encoder("image").for_queries()
        self._nodes = source.graph.nodes[self.node_type]
        self._catalogue = Catalogue(source.graph, source.recipe, self.node_type)
        self._max_megabytes = source.recipe.image_sources.max_megabytes

    def search(self, photo: Photo, k: int, options: RuleOptions) -> pa.Table:
        """The `k` nodes whose pictures have the highest cosine with `photo`, under the rules in `options`."""
        query = "image" if isinstance(photo, bytes) else str(photo)
        return self.best(query, self._photo_scores(photo), k, options)

    def best(self, query: str, scores: np.ndarray, k: int, options: RuleOptions) -> pa.Table:
        """The list for `query` of the `k` nodes with the best `scores`, (nodes,), under the rules in `options`."""
        rules = self._catalogue.rules(options)
        if rules.allowed is not None:
            scores = np.where(rules.allowed, scores, -np.inf)
        lists = rules.fill(lambda _, width: Ranking(*top_k(scores[None], width)).best(width), 1, k)
        return ranked(pa.array([query], TEXT), self._nodes, *lists, type=self.node_type)

    def _photo_scores(self, photo: Photo) -> np.ndarray:
        contents = _checked_contents(photo, self._max_megabytes)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "photo")
            path.write_bytes(contents)
            row = pa.table({"digest": [[hashlib.sha256(contents).hexdigest()]], "path": [[str(path)]]})
            features, _ = encode(self._encoder, Content("image", row), self._state)
        return self._where_present(self._features.values @ unit_rows(features.values)[0] / self._lengths)

    def description_scores(self, text: str) -> np.ndarray:
        """(nodes,): how well a node's pictures fit `text`, on the model's own scale; minus infinity if it has none."""
        from aghe.encode.paired import description_vector

        return self._where_present(self._features.values @ description_vector(self._encoder, self._state, text))

    def _where_present(self, scores: np.ndarray) -> np.ndarray:
        return np.where(self._features.present, scores, -np.inf)


def _checked_contents(photo: Photo, max_megabytes: float) -> bytes:
    from aghe.io.images.decode import FORMATS, UnreadableImage, open_rgb

    limit = int(max_megabytes * 1e6)
    if isinstance(photo, bytes):
        name = "The image"
        contents = photo
    else:
        name = str(photo)
        if not Path(photo).is_file():
            raise AgheError(f"There is no image file {name:.200}.")
        with Path(photo).open("rb") as file:
            contents = file.read(limit + 1)
    if len(contents) > limit:
        raise AgheError(f"{name} is larger than the {max_megabytes:g} MB of image_sources.max_megabytes.")
    try:
        open_rgb(contents)
    except UnreadableImage as error:
        raise AgheError(f"{name} cannot be searched by ({error.cause}). aghe reads {', '.join(FORMATS)}.") from None
    return contents
