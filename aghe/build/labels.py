"""Labels and given splits, from their columns."""

from collections import Counter

import numpy as np
import pyarrow as pa

from aghe.errors import AgheError, some
from aghe.graph.graph import SPLITS, Labels
from aghe.io.tables.table import Table
from aghe.io.tables.text import MISSING_WORDS, map_distinct, value_key
from aghe.recipe.data import LabelSpec

_SPLIT_WORDS = {"training": "train", "val": "validation", "valid": "validation", "dev": "validation", "testing": "test"}


def read_labels(table: Table, spec: LabelSpec) -> Labels:
    """A single label is the first item of the cell that is a class. Letter case does not make a new class."""
    missing = [word for word in MISSING_WORDS if word not in (spec.classes or [])]
    rows, items = table.items(spec.column, spec.split, missing)
    cells = items.to_pylist()
    if spec.classes is None and "NA" in cells:
        cause = "may be a class or a gap. List it in the label's classes, or in the table's missing = [\"NA\"]."
        raise table.refuse(rows[cells.index("NA")], spec.column, cause)
    classes = {_class_key(name): name for name in spec.classes} if spec.classes else _commonest_spellings(cells)
    numbers = {key: number for number, key in enumerate(classes)}
    found = map_distinct(items, lambda cell: numbers.get(_class_key(cell), -1), pa.int32()).to_numpy()
    if not (found >= 0).any():
        seen = f"It has: {some(list(dict.fromkeys(cells)), 5)}. Does it need a split?" if cells else "It is empty."
        raise AgheError(f'{table.file}, column "{spec.column}" holds no label of any class. {seen}')
    rows, found = rows[found >= 0], found[found >= 0]
    if not spec.multilabel:
        rows, firsts = np.unique(rows, return_index=True)
        found = found[firsts]
    used, found = np.unique(found, return_inverse=True)
    names = list(classes.values())
    if spec.classes and len(used) < len(names):
        table.notes.say(table.file, f"no row has the class {some([n for i, n in enumerate(names) if i not in used])}")
    if spec.multilabel:
        values: np.ndarray = np.zeros((len(table), len(used)), bool)
        values[rows, found] = True
    else:
        values = np.full(len(table), -1, np.int32)
        values[rows] = found
    return Labels([names[number] for number in used], values)


def _class_key(name: str) -> str:
    # A column of class numbers with a gap in it is saved as 1.0, 2.0.
    return name.removesuffix(".0") if name.removesuffix(".0").isdigit() else value_key(name)


def _commonest_spellings(cells: list[str]) -> dict[str, str]:
    spellings: dict[str, str] = {}
    for cell, _ in sorted(
        Counter(cells).items(), key=lambda item: (-item[1], len(item[0]), item[0].isupper(), item[0])
    ):
        spellings.setdefault(_class_key(cell), cell)
    return dict(sorted(spellings.items()))


def read_given_split(table: Table, column: str) -> np.ndarray:
    def number(cell: str) -> int:
        word = _SPLIT_WORDS.get(value_key(cell), value_key(cell))
        return SPLITS.index(word) if word in SPLITS else len(SPLITS)

    split = map_distinct(table.text(column), number, pa.int8()).fill_null(-1).to_numpy()
    if (unknown := split == len(SPLITS)).any():
        raise table.refuse(int(unknown.argmax()), column, "is not train, validation or test.")
    return split
