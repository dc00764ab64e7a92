"""Heterogeneous graph embeddings for a recommender's catalogue."""

import logging
from typing import TYPE_CHECKING, Any

from aghe.errors import AgheError

if TYPE_CHECKING:
    from aghe.pipeline.project import Project

__version__ = "0.1.0"
__all__ = ["AgheError", "Project"]

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `aghe --help` does not wait for pandas.
    if name == "Project":
        from aghe.pipeline.project import Project

        return Project
    raise AttributeError(f"module 'aghe' has no attribute {name!r}")
