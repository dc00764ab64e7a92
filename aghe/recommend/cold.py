"""Who would take an item that has no links yet, and how many: ridge regression from its content."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from aghe.compose.retrieval.features import named, section
from aghe.compose.retrieval.inputs import Inputs
from aghe.compute.linalg import centre_and_scale, sample_rows, unit_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.nystrom import NystromBasis
from aghe.compute.scaling import standardised
from aghe.graph.histories import Histories
from aghe.io.state import State
from aghe.recommend.content import wide_blocks
from aghe.recommend.signals import Features
from aghe.recommend.users import Users

LANDMARKS = 768
BASIS_BYTES = 4e8
RIDGE = 30.0
RANK = 64
PROFILED_USERS = 20_000
LARGE_GROUPS = 64


@dataclass(frozen=True)
class ContentModel:
    """
    Attributes:
        spaces: Each (items, at most RANK). The sum over a history, times an item, is the regression's prediction.
        popularities: Each (items,), a guess at the item's popularity, standardised.
    """

    spaces: Mapping[str, np.ndarray]
    popularities: Mapping[str, np.ndarray]

    @classmethod
    def of(
        cls, bases: Mapping[str, np.ndarray], tables: Mapping[str, sparse.csr_array], histories: Histories
    ) -> "ContentModel":
        """From `content_bases`, the content's tables and the liked links."""
        matrix = (histories.matrix() > 0).astype(np.float32)
        popularity = matrix.sum(axis=0)
        linked = popularity > 0
        profiled = matrix[sample_rows(len(histories), 0, PROFILED_USERS)]
        profiled = sparse.diags_array(np.maximum(profiled.sum(axis=1), 1) ** -0.5) @ profiled
        spaces, popularities = {}, {}
        for name, basis in bases.items():
            white = _whitened(basis, linked)
            profiles = profiled @ white
            # Only the few directions in which users differ are kept.
            axes = np.linalg.eigh(profiles.T @ profiles)[1][:, ::-1][:, :RANK]
            spaces[name] = _unit_spread(white @ axes)
            popularities[f"popular by {name}"] = white @ (np.log(popularity[linked]) @ white[linked])
        above_usual = np.where(linked, np.log1p(popularity) - np.log1p(popularity[linked]).mean(), 0)
        for name, table in tables.items():
            popularities[f"popular as those {name}"] = (table @ above_usual) / (
                table @ linked + 0.1 * table.sum() / len(linked)
            )
        return cls(spaces, {name: _unit_spread(values - values.mean()) for name, values in popularities.items()})

    def state(self) -> State:
        return named("spaces", dict(self.spaces)) | named("popularities", dict(self.popularities))

    @classmethod
    def restored(cls, state: State) -> "ContentModel":
        return cls(dict(sorted(section(state, "spaces").items())), dict(sorted(section(state, "popularities").items())))

    def describe(self, users: Users, candidates: np.ndarray) -> Features:
        views = [name for name in ("all", "weighted", "lately") if name in users.views]
        features = {name: values[candidates] for name, values in self.popularities.items()}
        for name, space in self.spaces.items():
            profiles = np.stack([unit_rows(users.mean_of(space, view)) for view in views], axis=2)
            products = space[candidates] @ profiles
            features |= {f"taste in {name}: {view}": products[..., place] for place, view in enumerate(views)}
        return features

    def item_vectors(self, rows: np.ndarray) -> np.ndarray:
        """(rows, width) to be searched with `user_vectors` for candidates."""
        popularities = np.mean([values[rows] for values in self.popularities.values()], axis=0)
        return np.column_stack([*(space[rows] for space in self.spaces.values()), popularities])

    def user_vectors(self, users: Users) -> np.ndarray:
        """(users, width)"""
        profiles = [unit_rows(users.mean_of(space, "all")) / len(self.spaces) for space in self.spaces.values()]
        return np.column_stack([*profiles, np.ones(len(users), np.float32)])


def content_bases(inputs: Inputs, seed: int) -> dict[str, np.ndarray]:
    """The features to regress on, each (items, width)."""
    blocks = {name: standardised(block, seed) for name, block in inputs.item_features.items()}
    wide = {name: blocks.pop(name) for name in wide_blocks(inputs)}
    numbers = [blocks.pop(name) for name in list(blocks) if name.endswith(".numbers")]
    kinds = [*blocks.values(), *_group_features(inputs)]
    kinds = [values / np.float32(np.sqrt(len(kinds))) for values in kinds]
    bases = {name: values for name, values in wide.items() if values.nbytes <= BASIS_BYTES}
    # A year or a category would drown among hundreds of other dimensions, so they get kernels of their own.
    if numbers:
        bases["numbers"] = _kernel_features(np.hstack(numbers), seed)
    if kinds:
        bases["facts"] = _kernel_features(np.hstack([*(2 * values for values in numbers), *kinds]), seed)
    if wide:
        bases["content"] = _kernel_features(np.hstack([*wide.values(), *numbers, *kinds]), seed)
    return {name: basis for name, basis in bases.items() if basis.any()}


def _group_features(inputs: Inputs) -> Iterator[np.ndarray]:
    """Membership of each relation's largest groups. The small ones are served by the tables."""
    for matrix in inputs.item_groups.values():
        largest = np.argsort(-np.bincount(matrix.indices, minlength=matrix.shape[1]), kind="stable")[:LARGE_GROUPS]
        members = (matrix[:, largest] > 0).toarray()
        # Groups that cover few of the items count for as little.
        coverage = np.float32(members.any(axis=1).mean())
        yield standardised(MaskedMatrix(members.astype(np.float32), np.ones(len(members), bool)), 0) * coverage**0.5


def _kernel_features(values: np.ndarray, seed: int) -> np.ndarray:
    """Nyström features, whose products approximate an RBF kernel."""
    values = values * np.float32(centre_and_scale(values[sample_rows(len(values), seed)])[1])
    count = int(np.clip(BASIS_BYTES / 4 / len(values), 64, LANDMARKS))
    basis = NystromBasis.fit(values, count, 1.0, seed)
    spectrum, axes = np.linalg.eigh(basis.gram())
    kept = spectrum > 1e-3
    return basis.transform(values) @ (axes[:, kept] / np.sqrt(spectrum[kept])).astype(np.float32)


def _whitened(basis: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """Z, such that Z Z' = X (X'X + penalty)^-1 X' for the centred basis X, with X'X taken over the linked items."""
    centred = basis - basis[linked].mean(axis=0)
    spectrum, axes = np.linalg.eigh((centred[linked].T @ centred[linked]).astype(np.float64))
    penalty = RIDGE * spectrum.sum() / np.count_nonzero(linked) + 1e-6
    return centred @ (axes / np.sqrt(np.maximum(spectrum, 0) + penalty)).astype(np.float32)


def _unit_spread(values: np.ndarray) -> np.ndarray:
    return (values / max(float(np.sqrt(np.mean(values**2))), 1e-9)).astype(np.float32)
