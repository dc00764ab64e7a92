"""Signals from what items are, which need no links to the item itself."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from aghe.compute.linalg import centre_and_scale, rbf, sample_rows, unit_rows
from aghe.encode.words import words
from aghe.recommend.links import Links
from aghe.recommend.signals import EVERYONE, Signal, brief_histories
from aghe.search.exact import SCORES_AT_ONCE, top_k

LANDMARKS = 768
BASIS_BYTES = 4e8
RIDGE = 30.0
LOOKALIKES = 20
COMPARED_PAIRS = 2e9  # Past it, look-alikes are sought only among the most popular items.


@dataclass(frozen=True)
class ItemContent:
    """`bases` are dense features. `lookalikes` lead from an item to those that have it among their nearest."""

    bases: Mapping[str, np.ndarray]
    lookalikes: Mapping[str, sparse.csr_array]

    @classmethod
    def of(
        cls,
        fused: np.ndarray | None,
        facts: np.ndarray | None,
        spaces: Mapping[str, np.ndarray],
        documents: Sequence[str],
        links: Links,
        seed: int,
    ) -> "ItemContent":
        """From the `full` vectors, the numbers and categories, each other feature space, and the items' words."""
        bases = {"content": _standardised(fused, seed)} if fused is not None else {}
        # A year or a category would drown among hundreds of other dimensions, so they get a kernel of their own.
        for name, values in (("content", fused), ("facts", facts)):
            if values is not None:
                bases[f"{name} kernel"] = _kernel_features(_standardised(values, seed), seed)
        spaces = {name: _standardised(values, seed) for name, values in spaces.items()}
        bases |= {f"content {name}": values for name, values in spaces.items() if values.nbytes <= BASIS_BYTES / 4}

        # Sequels and other editions are near-copies of one item, which no smooth fit can single out.
        anchors = np.sort(
            np.argsort(-links.popularity, kind="stable")[: max(1000, int(COMPARED_PAIRS / links.shape[1]))]
        )
        lookalikes = {f"content {name}": _lookalikes(unit_rows(values), anchors, 4) for name, values in spaces.items()}
        if (matrix := tfidf(documents)) is not None:
            lookalikes["words"] = _lookalikes(matrix, anchors, 2)
        return cls({name: basis for name, basis in bases.items() if basis.any()}, lookalikes)

    def signals(self, links: Links) -> Iterator[Signal]:
        warm = links.popularity > 0
        for name, basis in self.bases.items():
            yield from ridge_signals(name, basis, links)
        fame = np.where(warm, np.log1p(links.popularity) - np.log1p(links.popularity[warm]).mean(), 0)
        for name, matrix in self.lookalikes.items():
            learned = name != "words"
            yield Signal(f"like in {name}", ["all"], [matrix], True, learned)
            theirs = fame @ matrix / (warm @ matrix + 0.1 * matrix.sum() / len(warm) + 1e-9)
            yield Signal(f"popular likes in {name}", [EVERYONE], [theirs.astype(np.float32)], True, learned)


def ridge_signals(name: str, basis: np.ndarray, links: Links) -> Iterator[Signal]:
    """Ridge regression from the items' features onto a user's history, and onto popularity."""
    warm = np.flatnonzero(links.popularity)
    centred = basis - basis[warm].mean(axis=0)
    known = centred[warm]
    gram = (known.T @ known).astype(np.float64)
    solver = np.linalg.inv(gram + (RIDGE * np.trace(gram) / len(warm) + 1e-6) * np.eye(len(gram))).astype(np.float32)
    yield Signal(name, brief_histories(links), [centred, solver, centred.T], for_cold=True, embedded=True)
    for title, values in (("popular", np.log(links.popularity[warm])), ("hit", np.sqrt(links.popularity[warm]))):
        yield Signal(
            f"{title} by {name}", [EVERYONE], [centred @ (solver @ (known.T @ values))], for_cold=True, embedded=True
        )


def tfidf(documents: Sequence[str]) -> sparse.csr_array | None:
    if not any(map(words, documents)):
        return None
    from sklearn.feature_extraction.text import TfidfVectorizer

    return sparse.csr_array(
        TfidfVectorizer(analyzer=words, sublinear_tf=True, dtype=np.float32).fit_transform(documents)
    )


def _standardised(values: np.ndarray, seed: int) -> np.ndarray:
    present = np.flatnonzero(values.any(axis=1))
    mean, scale = centre_and_scale(values[present[sample_rows(len(present), seed)]])
    return (values - mean) * (values.any(axis=1, keepdims=True) * np.float32(scale))


def _kernel_features(values: np.ndarray, seed: int) -> np.ndarray:
    """Nyström features, whose products approximate an RBF kernel."""
    count = int(np.clip(BASIS_BYTES / 4 / len(values), 64, LANDMARKS))
    landmarks = np.unique(values[sample_rows(len(values), seed, count)], axis=0)
    spectrum, axes = np.linalg.eigh(rbf(landmarks.astype(np.float64), landmarks.astype(np.float64), 1.0))
    return rbf(values, landmarks, 1.0) @ (axes / np.sqrt(np.maximum(spectrum, 1e-3)))[:, spectrum > 1e-3].astype(
        np.float32
    )


def _lookalikes(unit: Any, anchors: np.ndarray, power: int) -> sparse.csr_array:
    count, against, size = unit.shape[0], unit[anchors].T, max(16, SCORES_AT_ONCE // len(anchors))
    against, found = against.tocsr() if sparse.issparse(against) else against, []
    for start in range(0, count, size):
        scores = unit[start : start + size] @ against
        scores = scores.toarray() if sparse.issparse(scores) else scores
        own = np.flatnonzero((anchors >= start) & (anchors < start + size))
        scores[anchors[own] - start, own] = 0
        found.append(top_k(scores, LOOKALIKES, compiled=count > 2000))
    columns, values = map(np.concatenate, zip(*found, strict=True))
    entries = (
        np.maximum(values, 0).ravel() ** power,
        anchors[columns].ravel(),
        np.arange(count + 1) * columns.shape[1],
    )
    return sparse.csr_array(entries, shape=(count, count)).T.tocsr()
