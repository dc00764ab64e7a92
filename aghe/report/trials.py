"""Grouping score rows by the split that they share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Row = Mapping[str, Any]

# Rows that agree on all of these were scored on the same held-out data, and can be compared.
SPLIT_KEYS = ("task", "node_type", "relation", "protocol", "seed")


@dataclass(frozen=True)
class Trial:
    """The rows of an evaluation's four sections that share one split."""

    results: list[Row]
    baselines: list[Row]
    comparisons: list[Row]
    ablations: list[Row]

    @property
    def task(self) -> str:
        return self.results[0]["task"]


def by_trial(scores: Mapping[str, Any]) -> list[Trial]:
    """The trials in `scores`, which is what `Project.evaluate` or `Project.info` returns, in order of appearance."""

    def rows(section: str, split: tuple[Any, ...]) -> list[Row]:
        return [row for row in scores.get(section, []) if _split_of(row) == split]

    return [
        Trial(rows("results", split), rows("baselines", split), rows("comparisons", split), rows("ablations", split))
        for split in dict.fromkeys(map(_split_of, scores["results"]))
    ]


def _split_of(row: Row) -> tuple[Any, ...]:
    return tuple(row.get(key) for key in SPLIT_KEYS)
