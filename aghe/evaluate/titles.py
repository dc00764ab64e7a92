"""The names by which scores refer to one another."""

from collections.abc import Mapping
from typing import Any


def classifier_name(row: Mapping[str, Any]) -> str:
    """The classifier of a result `row`, with what tells its run from another on the same folds."""
    name = row["classifier"]
    if row.get("tune"):
        name += ", tuned"
    if row.get("seeds"):
        name += ", seeds " + " ".join(map(str, row["seeds"]))
    return name


def title_of(row: Mapping[str, Any]) -> str:
    """The name by which comparisons and ablations refer to a classification result `row`."""
    return f"{row['composition']} with {classifier_name(row)}"
