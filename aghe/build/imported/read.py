"""Stage 1 for a recipe with [graph]."""

import importlib
from pathlib import Path

from aghe.build.imported.checks import checked
from aghe.errors import AgheError
from aghe.graph.graph import Graph
from aghe.io.tables.notes import Notes
from aghe.recipe.data import ImportSpec


def read_graph(spec: ImportSpec, folder: Path, given: Graph | None, notes: Notes) -> Graph:
    if given is None:
        if not spec.path or not (folder / spec.path).exists():
            raise AgheError(f"There is no {spec.path or 'graph.path'} in {folder}. Give its folder with --data.")
        reader = getattr(importlib.import_module(f"aghe.build.imported.{spec.format}"), f"read_{spec.format}")
        given = reader(folder / spec.path)
    return checked(given, spec, notes)
