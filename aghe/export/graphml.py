"""graph.graphml, for Gephi, yEd and networkx. A node's id is type:id, and a vector is one string of numbers."""

import json
import re
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape, quoteattr

import pyarrow as pa

from aghe.export.dataset import Dataset
from aghe.export.tables import all_tables

TYPE = {"nodes": "node_type", "edges": "relation"}
# XML cannot hold these at all, even escaped.
_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write(dataset: Dataset, folder: Path) -> None:
    keys: dict[tuple[str, str, str], str] = {}
    for kind, _, pieces in all_tables(dataset):
        for field in next(pieces).schema.append(pa.field(TYPE[kind], pa.string())):
            keys.setdefault(_key(kind, field), f"k{len(keys)}")

    with (folder / "graph.graphml").open("w", encoding="utf-8", newline="\n") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n')
        for (owner, name, kind), key in keys.items():
            file.write(f'<key id="{key}" for="{owner}" attr.name={_quoted(name)} attr.type="{kind}"/>\n')
        file.write('<graph edgedefault="directed">\n')
        for kind, name, pieces in all_tables(dataset):
            edges, tag = dataset.relations.get(name) if kind == "edges" else None, kind[:-1]
            for piece in pieces:
                ids = {field.name: keys[_key(kind, field)] for field in piece.schema}
                own_type = f'<data key="{keys[tag, TYPE[kind], "string"]}">{name}</data>'
                for row in (row for batch in piece.to_batches(1000) for row in batch.to_pylist()):
                    ends = {"source": edges.source_type, "target": edges.target_type} if edges else {"id": name}
                    place = " ".join(f"{end}={_quoted(f'{node_type}:{row[end]}')}" for end, node_type in ends.items())
                    data = "".join(
                        f'<data key="{ids[title]}">{_text(value)}</data>'
                        for title, value in row.items()
                        if value is not None and title not in ends
                    )
                    file.write(f"<{tag} {place}>{own_type}{data}</{tag}>\n")
        file.write("</graph>\n</graphml>\n")


def _key(kind: str, field: pa.Field) -> tuple[str, str, str]:
    checks = {"boolean": pa.types.is_boolean, "long": pa.types.is_integer, "double": pa.types.is_floating}
    return kind[:-1], field.name, next((name for name, check in checks.items() if check(field.type)), "string")


def _text(value: Any) -> str:
    if isinstance(value, list):
        numeric = all(isinstance(item, float) for item in value)
        value = (
            " ".join(f"{item:.9g}" for item in value) if numeric else json.dumps(value, ensure_ascii=False, default=str)
        )
    return escape(
        _ILLEGAL.sub("\ufffd", str(value).lower() if isinstance(value, bool) else str(value)), {"\r": "&#13;"}
    )


def _quoted(text: str) -> str:
    return quoteattr(_ILLEGAL.sub("\ufffd", text))
