"""Grouping score rows by the split that they share."""

from collections.abc import Iterator, Mapping
from typing import Any

TRIAL = ("task", "node_type", "relation", "protocol", "seed")
SECTIONS = ("results", "baselines", "comparisons", "ablations")


def by_trial(report: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for trial in dict.fromkeys(tuple(map(row.get, TRIAL)) for row in report["results"]):
        rows = {name: [row for row in report.get(name, []) if tuple(map(row.get, TRIAL)) == trial] for name in SECTIONS}
        yield dict(zip(TRIAL, trial, strict=True)) | rows
