"""Stage 1 for a recipe with [graph]."""

from pathlib import Path

from aghe.build.imported.checks import checked
from aghe.build.imported.hgb import read_hgb
from aghe.build.imported.parquet import read_parquet
from aghe.build.imported.pyg import read_pyg
from aghe.errors import AgheError
from aghe.graph.graph import Graph
from aghe.io.tables.notes import Notes
from aghe.recipe.data import ImportSpec

READERS = {"hgb": read_hgb, "parquet": read_parquet, "pyg": read_pyg}


def read_graph(spec: ImportSpec, folder: Path, given: Graph | None, notes: Notes) -> Graph:
    """A graph that was made elsewhere, checked.

    Args:
        spec: The recipe's `[graph]`.
        folder: What its path is relative to.
        given: A graph passed in from Python, which stands in for the file.
        notes: Receives the relations that are left out.
    """
    if given is None:
        if not spec.path or not (folder / spec.path).exists():
            raise AgheError(f"There is no {spec.path or 'graph.path'} in {folder}. Give its folder with --data.")
        given = READERS[spec.format](folder / spec.path)
    return checked(given, spec, notes)
