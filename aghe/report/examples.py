"""Some users' histories, beside what is recommended to them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aghe.graph.graph import Nodes
from aghe.report.pictures import ImagePaths, thumbnail

LATEST_SHOWN = 10
# Where the anonymous users stand among all, from the shortest history to the longest.
QUANTILES = (0.5, 0.1, 0.3, 0.7, 0.9)


@dataclass(frozen=True)
class Item:
    name: str
    picture: str | None
    reason: str = ""


@dataclass(frozen=True)
class Example:
    """`user` is None for one who stays anonymous. `latest` is the end of the history, newest first."""

    user: str | None
    history_size: int
    latest: list[Item]
    recommended: list[Item]


def typical_users(history_sizes: np.ndarray) -> list[int]:
    """The rows of a few users with histories from short to long. `history_sizes` has one for each user."""
    active = np.flatnonzero(history_sizes)
    if not len(active):
        return []
    by_size = active[np.argsort(history_sizes[active], kind="stable")]
    return list(dict.fromkeys(int(by_size[int(quantile * len(by_size))]) for quantile in QUANTILES))


def example(
    user: str | None,
    history: Sequence[int],
    recommended: Sequence[tuple[int, str]],
    items: Nodes,
    images: ImagePaths | None,
) -> Example:
    """One user's part of the report.

    Args:
        user: The id, if it is to be shown.
        history: The rows of the user's items, oldest first.
        recommended: The row of each recommended item, with the reason.
        items: All items.
        images: Their image files, if they have any.
    """

    def item(row: int, reason: str = "") -> Item:
        picture = thumbnail(images[row]) if images else None
        return Item(items.names[row].as_py()[:150], picture, reason)

    newest_first = list(dict.fromkeys(reversed(history)))
    latest = [item(row) for row in newest_first[:LATEST_SHOWN]]
    return Example(user, len(newest_first), latest, [item(row, reason) for row, reason in recommended])
