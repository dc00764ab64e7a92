"""Grouping score rows by the split that they share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Row = Mapping[str, Any]

# Rows that agree on all of these were scored in one way on the same held-out data, and can be compared.
SPLIT_KEYS = ("task", "node_type", "relation", "protocol", "seed", "k")
MAIN_METRIC = {"classify": "micro_f1", "link": "ndcg", "cluster": "silhouette"}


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

    @property
    def best(self) -> Row:
        return max(self.results, key=lambda row: row[MAIN_METRIC[self.task]] or 0)

    @property
    def heading(self) -> str:
        """Tells this trial from every other."""
        first = self.results[0]
        if self.task == "classify":
            heading = f"{first['node_type']} labels, {first['protocol']}"
        elif self.task == "link":
            heading = f"{first['relation']} links, held out by {first['protocol']}"
        else:
            heading = f"{first['node_type']} clusters, by k-means"
        if self.task == "link" and first["k"] != 10:
            heading += f", top {first['k']}"
        if first["seed"]:
            heading += f", seed {first['seed']}"
        return heading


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
