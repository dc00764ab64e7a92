"""graph.graphml, for Gephi, yEd and networkx. A node's id is type:id, and a vector is one string of numbers."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import escape, quoteattr

import pyarrow as pa

from aghe.export.dataset import Dataset
from aghe.export.formats import Format
from aghe.export.tables import GraphTable, all_tables, free_name

ELEMENT = {"nodes": "node", "edges": "edge"}
# All tables share one graph, so each element says which it is from.
TYPE_FIELD = {"nodes": pa.field("node_type", pa.string()), "edges": pa.field("relation", pa.string())}
# XML cannot hold these at all, even escaped.
ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Attribute(NamedTuple):
    """What GraphML declares with a <key>."""

    element: str
    name: str
    type: str


def write(dataset: Dataset, folder: Path) -> None:
    tables = all_tables(dataset)
    keys = _keys(tables)
    with (folder / "graph.graphml").open("w", encoding="utf-8", newline="\n") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n')
        for (element, name, value_type), key in keys.items():
            file.write(f'<key id="{key}" for="{element}" attr.name={_quoted(name)} attr.type="{value_type}"/>\n')
        file.write('<graph edgedefault="directed">\n')
        for table in tables:
            for piece in _pieces(table):
                file.writelines(_elements(table, piece, keys))
        file.write("</graph>\n</graphml>\n")


FORMAT = Format(write, loading='import networkx as nx\ngraph = nx.read_graphml("graph.graphml")')


def _pieces(table: GraphTable) -> Iterator[pa.Table]:
    """A source column makes way for the attribute that holds the type."""
    reserved = TYPE_FIELD[table.kind].name
    for piece in table.pieces():
        if reserved in piece.column_names:
            piece = piece.rename_columns({reserved: free_name(reserved, piece.column_names)})
        yield piece


def _keys(tables: list[GraphTable]) -> dict[Attribute, str]:
    """A short id for each attribute that any table has."""
    keys: dict[Attribute, str] = {}
    for table in tables:
        for field in [*next(_pieces(table)).schema, TYPE_FIELD[table.kind]]:
            keys.setdefault(_attribute(table, field), f"k{len(keys)}")
    return keys


def _attribute(table: GraphTable, field: pa.Field) -> Attribute:
    return Attribute(ELEMENT[table.kind], field.name, _graphml_type(field.type))


def _graphml_type(arrow_type: pa.DataType) -> str:
    if pa.types.is_boolean(arrow_type):
        return "boolean"
    if pa.types.is_integer(arrow_type):
        return "long"
    if pa.types.is_floating(arrow_type):
        return "double"
    return "string"


def _elements(table: GraphTable, piece: pa.Table, keys: dict[Attribute, str]) -> Iterator[str]:
    """A line of XML for each row of `piece`."""
    element = ELEMENT[table.kind]
    id_types = _id_types(table)
    data_keys = {field.name: keys[_attribute(table, field)] for field in piece.schema if field.name not in id_types}
    own_type = _data(keys[_attribute(table, TYPE_FIELD[table.kind])], table.name)
    for batch in piece.to_batches(1000):
        for row in batch.to_pylist():
            ids = " ".join(f"{name}={_quoted(f'{node_type}:{row[name]}')}" for name, node_type in id_types.items())
            data = "".join(_data(key, row[name]) for name, key in data_keys.items() if row[name] is not None)
            yield f"<{element} {ids}>{own_type}{data}</{element}>\n"


def _id_types(table: GraphTable) -> dict[str, str]:
    """The node type of each column that holds ids."""
    if table.kind == "nodes":
        return {"id": table.name}
    edges = table.dataset.relations[table.name]
    return {"source": edges.source_type, "target": edges.target_type}


def _data(key: str, value: Any) -> str:
    text = escape(_legal(_as_text(value)), {"\r": "&#13;"})
    return f'<data key="{key}">{text}</data>'


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, list):
        return str(value)
    if all(isinstance(item, float) for item in value):
        return " ".join(f"{item:.9g}" for item in value)
    return json.dumps(value, ensure_ascii=False, default=str)


def _quoted(text: str) -> str:
    return quoteattr(_legal(text))


def _legal(text: str) -> str:
    return ILLEGAL.sub("\ufffd", text)
