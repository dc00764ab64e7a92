"""The ten best items for every user from the same vectors, against implicit; and all of `recommend --all`."""

import numpy as np
from common import DATA, Run, aghe, apart, compare, timed


def contestant(name: str, users: int, items: int) -> Run:
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy import sparse
    from threadpoolctl import threadpool_limits

    from aghe import Runtime
    from aghe.search.index import Index

    rng, model = np.random.default_rng(0), AlternatingLeastSquares(128)
    model.user_factors, model.item_factors = (rng.standard_normal((n, 128), np.float32) for n in (users, items))

    def ours() -> np.ndarray:
        found = Runtime().map(
            lambda rows: Index(model.item_factors).search(rows, 10), np.array_split(model.user_factors, 10)
        )
        return np.concatenate([columns for columns, _ in found])

    def theirs(blas_threads: int | None) -> np.ndarray:
        with threadpool_limits(blas_threads, "blas"):
            return model.recommend(np.arange(users), sparse.csr_matrix((users, items)), 10, False)[0]

    # implicit advises one BLAS thread; it gets the better of that and all.
    tries = [ours, ours] if name == "aghe" else [lambda: theirs(1), lambda: theirs(None)]
    seconds, best = min(map(timed, tries), key=lambda run: run[0])
    return Run(seconds, f"{2 * 128 * users * items / seconds / 1e9:.0f} GFLOP/s, the chosen ids sum to {best.sum():,}")


def product_rate() -> float:
    left, into = np.ones((4000, 4000), np.float32), np.ones((4000, 4000), np.float32)
    return 2 * 4000**3 / min(timed(lambda: np.matmul(left, into))[0] for _ in range(3)) / 1e9


def main(large: bool) -> None:
    sizes = (20_000, 200_000) if large else (5000, 10_000)
    print(f"A large float32 product runs at {apart(product_rate):.0f} GFLOP/s here.")
    title = f"Top 10 of {sizes[1]:,} items for {sizes[0]:,} users"
    compare(title, apart(contestant, "aghe", *sizes), {"implicit": apart(contestant, "implicit", *sizes)})
    if not large:
        aghe("build-graph", "lastfm", "--data", DATA / "lastfm")
        compare("Fitting the blend on lastfm", aghe("recommend", "2"))
        compare("recommend --all on lastfm, with all signals", aghe("recommend", "--all", "--out", "all.parquet"))
