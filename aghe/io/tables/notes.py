"""What reading the data dropped, merged or could not find."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from aghe.errors import some
from aghe.results import Note


@dataclass
class Notes:
    """The notes of one build, in order. A note that is made twice is kept once."""

    entries: list[Note] = field(default_factory=list)

    def say(self, about: str, text: str) -> None:
        self._add(Note(about=about, text=text))

    def count(self, about: str, text: str, count: int, examples: Sequence[object] = ()) -> None:
        """Record `text` with its count and a few examples, unless the count is zero."""
        if count:
            such_as = f" (such as {some(examples[:3])})" if len(examples) else ""
            self._add(Note(about=about, text=f"{text}: {count:,}{such_as}", count=int(count)))

    def extend(self, other: "Notes") -> None:
        for note in other.entries:
            self._add(note)

    def _add(self, note: Note) -> None:
        if note not in self.entries:
            self.entries.append(note)
