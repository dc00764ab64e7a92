"""MetaPath2Vec (Dong, Chawla and Swami 2017): walks along metapaths, then skip-gram. Importing it loads numba."""

from aghe.compose.metapath2vec.training import NodeVectors, metapath2vec, refreshed
from aghe.compose.metapath2vec.walks import walk_cycles

__all__ = ["NodeVectors", "metapath2vec", "refreshed", "walk_cycles"]
