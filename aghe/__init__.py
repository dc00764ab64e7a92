"""Heterogeneous graph embeddings for a recommender's catalogue."""

import importlib
import logging
from typing import TYPE_CHECKING, Any

from aghe.errors import AgheError

if TYPE_CHECKING:
    from aghe.draft.draft import init
    from aghe.pipeline.estimator import Embedder
    from aghe.pipeline.fetching import fetch
    from aghe.pipeline.project import Project
    from aghe.pipeline.standalone import metapath2vec, propagate
    from aghe.runtime import Runtime

__version__ = "0.1.0"
__all__ = ["AgheError", "Embedder", "Project", "Runtime", "fetch", "init", "metapath2vec", "propagate"]

# Imported on first use, so that `aghe --help` does not wait for them.
_HOMES = {
    "Embedder": "pipeline.estimator",
    "metapath2vec": "pipeline.standalone",
    "propagate": "pipeline.standalone",
    "Project": "pipeline.project",
    "Runtime": "runtime",
    "fetch": "pipeline.fetching",
    "init": "draft.draft",
}

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'aghe' has no attribute {name!r}")
    return getattr(importlib.import_module(f"aghe.{_HOMES[name]}"), name)
