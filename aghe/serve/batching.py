"""Users who ask at the same moment are ranked together: most of a list's time is the same for one as for several."""

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from aghe.errors import AgheError
from aghe.project import Project
from aghe.serve.messages import Recommend
from aghe.serve.notes import taking_notes

if TYPE_CHECKING:
    import pandas as pd

Results = list[dict[str, Any]]


@dataclass
class _Batch:
    users: list[str] = field(default_factory=list)
    lists: list[Results] | None = None


class Batcher:
    """Joins the requests that are already waiting. None is held back for others to come."""

    def __init__(self) -> None:
        self._open: dict[tuple[Project, str], _Batch] = {}

    async def recommend(self, project: Project, question: Recommend) -> Results | None:
        """The list that `project` gives for `question`, or None if it has to be asked alone."""
        if question.user is None or question.history is not None:
            return None
        key = (project, question.model_dump_json(exclude={"user"}))
        batch = self._open.setdefault(key, _Batch())
        place = len(batch.users)
        batch.users.append(question.user)
        await asyncio.sleep(0)  # The other requests that have been read get this far too.
        if self._open.get(key) is batch:
            del self._open[key]
            batch.lists = _lists(project, batch.users, question)
        return batch.lists[place] if batch.lists else None


def records(frame: "pd.DataFrame") -> Results:
    """As `frame.to_dict("records")`, in a fifth of the time."""
    names = list(frame.columns)
    return [dict(zip(names, row, strict=True)) for row in frame.to_numpy(object).tolist()]


def _lists(project: Project, users: list[str], question: Recommend) -> list[Results] | None:
    """A list for each user. None after any warning, error or empty list, which only its own user should get."""
    if len(users) == 1:
        return None
    with taking_notes() as notes:
        try:
            frame = project.recommend(users, **question.model_dump(exclude={"user"}))
        except AgheError:
            return None
    lists: list[Results] = []
    for entry in records(frame):
        if entry["rank"] == 1:
            lists.append([])
        lists[-1].append(entry)
    return lists if len(lists) == len(users) and not notes else None
