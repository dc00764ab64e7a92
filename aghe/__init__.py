"""Heterogeneous graph embeddings for a recommender's catalogue."""

import importlib
import logging
from typing import TYPE_CHECKING, Any

from aghe.errors import AgheError

if TYPE_CHECKING:
    from aghe.compute.runtime import Runtime
    from aghe.pipeline.fetching import fetch
    from aghe.project import Project
    from aghe.pyg import metapath2vec, propagate
    from aghe.recipe.infer.init import init
    from aghe.sklearn import Embedder

__version__ = "0.1.0"
__all__ = ["AgheError", "Embedder", "Project", "Runtime", "fetch", "init", "metapath2vec", "propagate"]

# Imported on first use, so that `aghe --help` does not wait for them.
_HOMES = {
    "Embedder": "sklearn",
    "metapath2vec": "pyg",
    "propagate": "pyg",
    "Project": "project",
    "Runtime": "compute.runtime",
    "fetch": "pipeline.fetching",
    "init": "recipe.infer.init",
}

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'aghe' has no attribute {name!r}")
    return getattr(importlib.import_module(f"aghe.{_HOMES[name]}"), name)
