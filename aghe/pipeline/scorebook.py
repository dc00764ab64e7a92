"""evaluation.json and evaluation.csv: every score so far for the present graph and settings."""

import csv
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from aghe.io.files import digest_of, read_json, replacing, write_json
from aghe.pipeline.job import Job

Rows = Mapping[str, Sequence[dict[str, Any]]]

NAMING = (
    "task",
    "node_type",
    "relation",
    "protocol",
    "composition",
    "classifier",
    "model",
    "tune",
    "seed",
    "seeds",
    "k",
)


def _book(job: Job) -> Path:
    """One for each graph and settings, so that a try with other settings loses no score."""
    state = job.workspace.state()
    name = digest_of([job.context, state.get("images"), state.get("carried") or {}])
    return job.workspace.path / "results" / ".scores" / name


def saved_scores(job: Job) -> dict[str, list[dict[str, Any]]]:
    with suppress(FileNotFoundError, ValueError):
        return read_json(_book(job))
    return {}


def save_scores(job: Job, report: Rows) -> list[Path]:
    """A row replaces an earlier one of the same name."""
    paths = [job.workspace.path / f"evaluation.{suffix}" for suffix in ("json", "csv")]
    with job.workspace.lock("evaluation"):
        book = saved_scores(job)
        for section, rows in report.items():
            named = {
                str([row.get(key) for key in (*NAMING, "a", "b", "of", "change")]): row
                for row in [*book.get(section, []), *rows]
            }
            book[section] = list(named.values())
        write_json(_book(job), book)
        write_json(paths[0], book)
        scored = [*book.get("results", []), *book.get("baselines", [])]
        numeric = [key for row in scored for key, value in row.items() if isinstance(value, float)]
        columns = [key for key in dict.fromkeys([*NAMING, *numeric, "method"]) if any(key in row for row in scored)]
        with replacing(paths[1]) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(scored)
    return paths
