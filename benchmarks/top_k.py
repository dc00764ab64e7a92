"""The ten best items for every user from the same vectors, against implicit; and a warm `similar`.

The vectors are generated: tastes in 500 groups, and a last dimension of heavy-tailed popularity. Small is searched
exactly, and large through the approximate index.
"""

import numpy as np
import pandas as pd
from common import Run, apart, compare, timed
from implicit_peer import recommend_with_implicit

from aghe import Project, Runtime
from aghe.compute.linalg import unit_rows
from aghe.search.index import Index, build_index

K = 10
WIDTH = 256
GROUPS = 500
BATCH = 1024
CHECKED_USERS = 500


def generated_vectors(users: int, items: int) -> tuple[np.ndarray, np.ndarray]:
    """The users' and the items'."""
    rng = np.random.default_rng(0)
    centres = unit_rows(rng.standard_normal((GROUPS, WIDTH - 1), np.float32))

    def tastes(count: int, spread: float) -> np.ndarray:
        own = unit_rows(rng.standard_normal((count, WIDTH - 1), np.float32))
        return unit_rows(centres[rng.integers(GROUPS, size=count)] + spread * own)

    popularity = 0.06 * rng.standard_exponential(items, np.float32)
    user_vectors = np.column_stack([tastes(users, 0.4), np.ones(users, np.float32)])
    return user_vectors, np.column_stack([tastes(items, 0.7), popularity])


def recall(lists: np.ndarray, users: np.ndarray, items: np.ndarray) -> float:
    """On the last users, whom the index was not tuned on."""
    truth = Index(items).search(users[-CHECKED_USERS:], K).rows
    return float((truth[:, :, None] == lists[-CHECKED_USERS:, None, :]).any(axis=2).mean())


def ours(user_count: int, item_count: int) -> Run:
    users, items = generated_vectors(user_count, item_count)
    runtime = Runtime()
    building, index = timed(lambda: build_index(items, queries=users[:BATCH], threads=runtime.threads))
    batches = np.split(users, range(BATCH, len(users), BATCH))
    index.search(batches[0], K)  # Loads the kernel.
    seconds, lists = timed(lambda: [found.rows for found in runtime.map(lambda batch: index.search(batch, K), batches)])
    one_user = np.median([timed(lambda user=user: index.search(user[None], K))[0] for user in users[:200]])
    quality = f"recall {recall(np.concatenate(lists), users, items):.3f}, {1000 * one_user:.2f} ms for one user"
    return Run(seconds, f"{quality}, after {building:.1f} s of indexing")


def implicit(user_count: int, item_count: int) -> Run:
    users, items = generated_vectors(user_count, item_count)
    seconds, lists = recommend_with_implicit(users, items, None, K)
    return Run(seconds, f"recall {recall(lists, users, items):.3f}")


def warm_similar(item_count: int) -> Run:
    _, vectors = generated_vectors(0, item_count)
    recipe = {"name": "items", "nodes": {"item": {"table": "items", "vectors": "vector"}}}
    project = Project.build(recipe, frames={"items": pd.DataFrame({"vector": list(vectors)})})
    project.similar(0)
    times = [timed(lambda item=item: project.similar(item))[0] for item in range(1, 101)]
    return Run(sum(times), f"median {1000 * np.median(times):.1f} ms")


def main(large: bool) -> None:
    users, items = (20_000, 300_000) if large else (5000, 10_000)
    title = f"Top {K} of {items:,} items for {users:,} users"
    compare(title, apart(ours, users, items), {"implicit": apart(implicit, users, items)})
    if large:
        compare("100 warm calls of similar on 100,000 items", apart(warm_similar, 100_000))
