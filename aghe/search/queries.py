"""Which search answers a text: that of the nodes' own text, or with some image models that of their pictures too."""

import numpy as np
import pyarrow as pa

from aghe.compose.embedded import EmbeddedGraph
from aghe.encode.encoder import is_pretrained
from aghe.encode.hub import has_text_tower
from aghe.errors import AgheError
from aghe.search.catalogue import RuleOptions
from aghe.search.pictures import PictureSearch
from aghe.search.text import TextSearch


class DescriptionSearch:
    """Search by text among nodes of `node_type`, whose pictures went through a model with a text tower.

    Args:
        with_text: Whether the type also has text, which then counts as much as the pictures.
    """

    def __init__(self, source: EmbeddedGraph, node_type: str, with_text: bool) -> None:
        self._pictures = PictureSearch(source, node_type)
        self._text = TextSearch(source, node_type) if with_text else None

    def search(self, text: str, k: int, options: RuleOptions) -> pa.Table:
        """The `k` nodes that fit `text` best, under the rules in `options`."""
        if not text.strip():
            raise AgheError("Search needs a query.")
        scores = [self._pictures.description_scores(text)]
        if self._text:
            scores.append(self._text.scores(text))
        return self._pictures.best(text, combined(scores), k, options)


def search_by_text(source: EmbeddedGraph, node_type: str | None) -> TextSearch | DescriptionSearch:
    """The search for texts among the nodes of `node_type`, by default the items."""
    settings = source.recipe.image
    if not (is_pretrained("image", source.recipe) and has_text_tower(settings.encoder, settings.revision)):
        return TextSearch(source, node_type)
    blocks = source.blocks()
    with_text = [block.owner for block in blocks if block.modality == "text"]
    with_pictures = [block.owner for block in blocks if block.modality == "image"]
    owners = with_text + with_pictures
    chosen = node_type or next((name for name in source.main_types() + owners if name in owners), None)
    if chosen is None or chosen not in with_pictures:
        return TextSearch(source, node_type)
    return DescriptionSearch(source, chosen, chosen in with_text)


def combined(scores: list[np.ndarray]) -> np.ndarray:
    """(nodes,): one score from several, each (nodes,) on a scale of its own and minus infinity where a node has none.

    Each becomes standard deviations above its mean. Their sum is scaled so that a node gains nothing by chance from
    having fewer.
    """
    totals = np.zeros(len(scores[0]), np.float32)
    counts = np.zeros(len(totals), np.float32)
    for values in scores:
        known = np.isfinite(values)
        if known.any():
            totals[known] += (values[known] - values[known].mean()) / (values[known].std() or 1)
            counts += known
    return np.where(counts > 0, totals / np.sqrt(np.maximum(counts, 1)), -np.inf)
