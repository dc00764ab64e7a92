"""What reading the data dropped, merged or could not find."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from aghe.errors import some


@dataclass
class Notes:
    entries: list[dict[str, Any]] = field(default_factory=list)

    def say(self, about: str, text: str) -> None:
        self._add({"about": about, "text": text})

    def count(self, about: str, text: str, count: int, examples: Sequence[object] = ()) -> None:
        """Record `text` with its count and a few examples, unless the count is zero."""
        if count:
            such_as = f" (such as {some(examples[:3])})" if len(examples) else ""
            self._add({"about": about, "text": f"{text}: {count:,}{such_as}", "count": int(count)})

    def _add(self, entry: dict[str, Any]) -> None:
        if entry not in self.entries:
            self.entries.append(entry)
