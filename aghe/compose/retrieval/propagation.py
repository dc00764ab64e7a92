"""What the graph says about items before any training: a spectral start, and the relations worth smoothing over."""

import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from aghe.compose.retrieval.kernels import Hardware, SparseMatrix
from aghe.compose.retrieval.peers import Peers, best_mix, inverse, scaled_rows
from aghe.compute.linalg import unit_rows

POWER_ITERATIONS = 4
MIXING_ROWS = 4000
FULL_AGREEMENT = 0.1  # Where peers' vectors predict this much of an item's own, they are smoothed over in full.


def normalised_pairs(pairs: sparse.csr_array) -> sparse.csr_array:
    """(users, items) divided by the square roots of both degrees."""
    normalised = scaled_rows(pairs, np.sqrt(inverse(pairs.sum(axis=1))))
    normalised.data *= np.sqrt(inverse(pairs.sum(axis=0)))[normalised.indices]
    return normalised


def spectral_vectors(pairs: sparse.csr_array, width: int, hardware: Hardware, rng: np.random.Generator) -> np.ndarray:
    """(items, width) Unit rows of a basis near the top singular vectors of the normalised pairs; zeros if unlinked."""
    links = SparseMatrix(normalised_pairs(pairs), hardware)
    vectors = hardware.tensor(rng.standard_normal((pairs.shape[1], width), np.float32))
    for iteration in range(POWER_ITERATIONS):
        if iteration:
            spectrum, axes = np.linalg.eigh((vectors.T @ vectors).cpu().numpy().astype(np.float64))
            whitening = (axes / np.sqrt(np.maximum(spectrum, 1e-3 * spectrum[-1]))) @ axes.T
            vectors = vectors @ hardware.tensor(whitening.astype(np.float32))
        vectors = (links.transposed @ (links @ vectors.to(hardware.dtype))).float()
    return unit_rows(vectors.cpu().numpy())


@dataclass(frozen=True)
class Smoothing:
    """The weighted sum of every relation's normalised peers. Each of the `terms` is a product of its matrices."""

    terms: list[list[SparseMatrix]]

    @classmethod
    def of(cls, relations: list[Peers], hardware: Hardware) -> "Smoothing":
        """Each product is a pass over all the vectors, so the relations are joined into as few as can be."""
        terms = []
        if direct := [peers.left @ peers.right for peers in relations if peers.is_direct]:
            terms.append([reduce(operator.add, direct)])
        if grouped := [peers for peers in relations if not peers.is_direct]:
            left = sparse.hstack([peers.left for peers in grouped], format="csr")
            right = sparse.vstack([peers.right for peers in grouped], format="csr")
            terms.append([left, right])
        return cls([[SparseMatrix(matrix, hardware) for matrix in term] for term in terms])

    def __matmul__(self, values: Tensor) -> Tensor:
        products = []
        for term in self.terms:
            product = values
            for matrix in reversed(term):
                product = matrix @ product
            products.append(product)
        return reduce(operator.add, products)

    def two_hops(self, values: Tensor, strength: float) -> Tensor:
        """X + strength (SX + S²X)"""
        return torch.add(values, self @ (values + self @ values), alpha=strength)


def fit_smoothing(
    relations: list[Peers], spectral: np.ndarray, hardware: Hardware, rng: np.random.Generator
) -> Smoothing | None:
    """Each relation weighs as much as it predicts who likes an item, which the `spectral` vectors describe."""
    linked = np.asarray(spectral.any(axis=1))
    if not relations:
        return None
    rows = rng.permutation(np.flatnonzero(linked))[:MIXING_ROWS]
    centred = (spectral - spectral[rows].mean(axis=0)) * linked[:, None]
    weights = best_mix([peers.means(centred, linked, rows) for peers in relations], centred[rows])
    weights /= max(weights.sum(), FULL_AGREEMENT)
    useful = [peers.normalised(weight) for peers, weight in zip(relations, weights, strict=True) if weight > 0.02]
    return Smoothing.of(useful, hardware) if useful else None
