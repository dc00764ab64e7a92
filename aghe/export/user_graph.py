"""user_graph_dict.npy, which MMRec's DualGNN and DRAGON read: the users who share most items with each user."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

NEIGHBOURS = 200  # As in MMRec's own script.
MAX_USERS = 50_000  # The work grows with the square of this.
USERS_AT_ONCE = 256


def write_user_graph(links: sparse.csr_array, path: Path) -> None:
    """Write {user: [neighbours, items shared with each]} to `path`, from the 0/1 training `links` (users, items)."""
    by_item = links.T.tocsr()
    graph = {}
    for start in range(0, links.shape[0], USERS_AT_ONCE):
        shared = (links[start : start + USERS_AT_ONCE] @ by_item).toarray()  # (some users, all users)
        for user, counts in enumerate(shared, start):
            counts[user] = 0
            others = np.flatnonzero(counts)
            best = others[np.argsort(-counts[others], kind="stable")[:NEIGHBOURS]]
            graph[user] = [best.tolist(), counts[best].astype(float).tolist()]
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": ()})
        pickle.dump(_ObjectArray(graph), file, protocol=4)


class _ObjectArray:
    """Loads as `np.array(value, object)`. What `np.save` writes names a module that MMRec's numpy 1.23 lacks."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self.value, object)
