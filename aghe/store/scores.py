"""Every score so far, in one file for each graph, settings and revision of the vectors."""

import csv
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aghe.graph.outline import Outline
from aghe.io.files import digest_of, read_json, replacing, write_json
from aghe.recipe.recipe import Recipe

Sections = dict[str, list[dict[str, Any]]]  # Rows under "results", "baselines", "comparisons" and "ablations".

# Raise a task's version when its scores come to mean something else: earlier ones are then no longer shown.
TASK_VERSIONS = {"classify": 1, "cluster": 1, "link": 2}
NAMING = "task node_type relation protocol composition classifier model tune seed seeds k count".split()  # noqa: SIM905
PAIRING = ["a", "b", "of", "change"]


def scores_name(outline: Outline, recipe: Recipe, revision: str) -> str:
    """Names what scores are true of. `recipe` is as it was stated, and `revision` is that of the space."""
    settings = recipe.model_dump(
        exclude={"name", "about", "svm", "xgboost", "sehgnn", "evaluate"}, exclude_defaults=True
    )
    return digest_of([outline.model_dump(), settings, revision])


@dataclass(frozen=True)
class ScoreFile:
    workspace: Path
    name: str

    @property
    def path(self) -> Path:
        return self.workspace / "scores" / f"{self.name}.json"

    @property
    def copies(self) -> list[Path]:
        """The files that users read."""
        return [self.workspace / "evaluation.json", self.workspace / "evaluation.csv"]

    def read(self) -> Sections:
        with suppress(FileNotFoundError, ValueError, KeyError):
            saved = read_json(self.path)
            if saved["checksum"] == digest_of(saved["sections"]):
                current = {task for task, version in saved["versions"].items() if TASK_VERSIONS.get(task) == version}
                return {
                    name: [row for row in rows if row["task"] in current] for name, rows in saved["sections"].items()
                }
        return {}

    def write(self, sections: Sections, versions: Mapping[str, int] = TASK_VERSIONS) -> None:
        write_json(self.path, {"versions": versions, "sections": sections, "checksum": digest_of(sections)})

    def add(self, new: Mapping[str, Any]) -> None:
        """Add each section's rows. A row replaces an earlier one of the same name."""
        sections = self.read()
        for section, rows in new.items():
            by_name = {_name_of(row): row for row in [*sections.get(section, []), *rows]}
            sections[section] = list(by_name.values())
        self.write(sections)
        self.show()

    def show(self) -> None:
        """Make evaluation.json and evaluation.csv say what this file does, and no longer what another did."""
        sections = self.read()
        as_json, as_csv = self.copies
        if sections:
            write_json(as_json, sections)
            _write_csv(as_csv, [*sections.get("results", []), *sections.get("baselines", [])])
        else:
            as_json.unlink(missing_ok=True)
            as_csv.unlink(missing_ok=True)


def _name_of(row: Mapping[str, Any]) -> str:
    return str([row.get(key) for key in NAMING + PAIRING])


def _write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    figures = [key for row in rows for key, value in row.items() if isinstance(value, float)]
    wanted = dict.fromkeys([*NAMING, *figures, "method"])
    columns = [key for key in wanted if any(key in row for row in rows)]
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
