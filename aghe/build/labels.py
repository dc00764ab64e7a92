"""Labels and given splits, from their columns."""

from collections import Counter

import numpy as np
import pyarrow as pa

from aghe.errors import AgheError, some
from aghe.graph.graph import SPLITS, Labels
from aghe.io.tables.table import Table
from aghe.io.tables.text import map_distinct, value_key
from aghe.recipe.data import LabelSpec

_SPLIT_WORDS = {"training": "train", "val": "validation", "valid": "validation", "dev": "validation", "testing": "test"}


def read_labels(table: Table, spec: LabelSpec) -> Labels:
    """A single label is the first item of the cell that is a class. Letter case does not make a new class."""
    rows, numbers, classes = _class_mentions(table, spec)
    if not spec.multilabel:
        rows, firsts = np.unique(rows, return_index=True)
        numbers = numbers[firsts]

    used, numbers = np.unique(numbers, return_inverse=True)
    unused = [name for number, name in enumerate(classes) if number not in used]
    if spec.classes and unused:
        table.notes.say(table.file, f"no row has the class {some(unused)}")

    if spec.multilabel:
        values: np.ndarray = np.zeros((len(table), len(used)), bool)
        values[rows, numbers] = True
    else:
        values = np.full(len(table), -1, np.int32)
        values[rows] = numbers
    return Labels([classes[number] for number in used], values)


def _class_mentions(table: Table, spec: LabelSpec) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The row and the class number of each item that is a class, and the names of the classes."""
    missing = [word for word in table.missing_words if word not in (spec.classes or [])]
    rows, items = table.items(spec.column, spec.split, missing)
    cells = items.to_pylist()
    if spec.classes is None and "NA" in cells:
        cause = "may be a class or a gap. List it in the label's classes, or in the table's missing = [\"NA\"]."
        raise table.refuse(rows[cells.index("NA")], spec.column, cause)

    classes = {_class_key(name): name for name in spec.classes} if spec.classes else _commonest_spellings(cells)
    number_of = {key: number for number, key in enumerate(classes)}
    numbers = map_distinct(items, lambda cell: number_of.get(_class_key(cell), -1), pa.int32()).to_numpy()
    is_class = numbers >= 0
    if not is_class.any():
        seen = f"It has: {some(list(dict.fromkeys(cells)), 5)}. Does it need a split?" if cells else "It is empty."
        raise AgheError(f'{table.file}, column "{spec.column}" holds no label of any class. {seen}')
    return rows[is_class], numbers[is_class], list(classes.values())


def _class_key(name: str) -> str:
    # A column of class numbers with a gap in it is saved as 1.0, 2.0.
    return name.removesuffix(".0") if name.removesuffix(".0").isdigit() else value_key(name)


def _commonest_spellings(cells: list[str]) -> dict[str, str]:
    """The name of each class, by its key."""
    counts = Counter(cells)
    spellings: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], len(cell), cell.isupper(), cell)):
        spellings.setdefault(_class_key(cell), cell)
    return dict(sorted(spellings.items()))


def read_given_split(table: Table, column: str) -> np.ndarray:
    """(rows,) Each row's position in `SPLITS`, or -1 where `column` is empty."""

    def number(cell: str) -> int:
        word = _SPLIT_WORDS.get(value_key(cell), value_key(cell))
        return SPLITS.index(word) if word in SPLITS else len(SPLITS)

    split = map_distinct(table.text(column), number, pa.int8()).fill_null(-1).to_numpy()
    unknown = split == len(SPLITS)
    if unknown.any():
        raise table.refuse(int(unknown.argmax()), column, "is not train, validation or test.")
    return split
