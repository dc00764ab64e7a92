"""What a type's image references lead to, remembered so that a command need not look at each picture again."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pyarrow as pa

from aghe.graph.graph import Content, Nodes
from aghe.io.cache import Cache
from aghe.io.files import digest_of, read_json
from aghe.io.images.locate import Found, Located
from aghe.io.result import Result

CACHE = "image-surveys"


@dataclass(frozen=True)
class Survey:
    """
    Attributes:
        located: Each node's usable images.
        pictures: A digest of the pictures that each reference leads to, wherever their files are.
        found_json: `found`, which is seldom needed and slow to parse.
    """

    located: Located
    pictures: str
    found_json: bytes

    @classmethod
    def of(cls, found: Mapping[str, Found], located: Located) -> Self:
        return cls(located, _pictures(found), json.dumps(found).encode())

    @cached_property
    def found(self) -> dict[str, Found]:
        """The files of each reference, or why it has none."""
        return json.loads(self.found_json)


@dataclass(frozen=True)
class SurveyMemory:
    """One survey in the user's cache.

    Attributes:
        slot: Whose survey it is. A later one takes its place, so the cache does not grow with each update.
        inputs: A digest of all that it was made from, but for the folders.
    """

    slot: str
    inputs: str

    def recall(self, stamp: Callable[[str], str]) -> Survey | None:
        """The survey, if its inputs are the same and `stamp` still gives for each folder what it gave."""
        stored = Cache(CACHE).get(self._keys)
        if len(stored) < len(self._keys):
            return None
        record, table, found_json = (stored[key] for key in self._keys)
        about = json.loads(record)
        if about["inputs"] != self.inputs or any(stamp(folder) != was for folder, was in about["stamps"].items()):
            return None
        located = Located(Content("image", pa.ipc.open_stream(table).read_all()), about["problems"])
        return Survey(located, about["pictures"], found_json)

    def keep(self, survey: Survey, stamps: Mapping[str, str]) -> None:
        """Remember `survey`, with the `stamps` that its folders had when they were listed."""
        located = survey.located
        about = {"inputs": self.inputs, "stamps": stamps, "problems": located.problems, "pictures": survey.pictures}
        values = (json.dumps(about).encode(), _as_bytes(located.content.columns), survey.found_json)
        Cache(CACHE).put(dict(zip(self._keys, values, strict=True)))

    @property
    def _keys(self) -> list[str]:
        return [f"{self.slot}/{part}" for part in ("about", "located", "found")]


def nodes_digest(nodes: Nodes) -> str:
    """Of what a survey reads of `nodes`: the references, and the names and groups that tell a placeholder."""
    table = nodes.content["image"].columns.append_column("name", nodes.names).append_column("item", [nodes.items()])
    return hashlib.sha256(_as_bytes(table)).hexdigest()


def saved_pictures(saved: Result) -> str:
    """`Survey.pictures` of a survey that a space has `saved`."""
    cache = Cache(CACHE)
    if known := cache.get([saved.checksum]):
        return known[saved.checksum].decode()
    pictures = _pictures(read_json(saved.folder / "found.json"))
    cache.put({saved.checksum: pictures.encode()})
    return pictures


def _pictures(found: Mapping[str, Found]) -> str:
    digests = {name: [digest for digest, _ in files] for name, files in found.items() if not isinstance(files, str)}
    return digest_of(sorted(digests.items()))


def _as_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()
