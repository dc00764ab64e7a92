"""Which ids are users and which are items: by what the user has stated, by names, and by what describes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from aghe.errors import AgheError, nearest
from aghe.recipe.infer import words
from aghe.recipe.infer.keys import holds_ids, name_columns, own_key
from aghe.recipe.infer.profile import Profile
from aghe.recipe.infer.source import Source

USER, ITEM = 1, -1
NO_COLUMN = "none"
_GENDERS = {"m", "f", "w", "male", "female"}

Place = tuple[Source, str]


@dataclass(frozen=True)
class StatedColumns:
    """The columns that the user has named, each as COLUMN or TABLE.COLUMN. A time or weight may be "none"."""

    user: str | None = None
    item: str | None = None
    time: str | None = None
    weight: str | None = None

    @property
    def measures(self) -> list[str]:
        """The columns stated as the time and the weight."""
        return [name for name in (self.time, self.weight) if name and name != NO_COLUMN]


@dataclass(frozen=True)
class Sides:
    """`stated` has the columns given as --user and --item, by side."""

    stated: Mapping[int, Place] = field(default_factory=dict)

    @classmethod
    def from_stated(cls, columns: StatedColumns, sources: Sequence[Source]) -> "Sides":
        """A name that several tables have means the one with the most rows, which is the log."""
        stated = {}
        for side, option, name in ((USER, "--user", columns.user), (ITEM, "--item", columns.item)):
            if name:
                stated[side] = find_column(option, name, sorted(sources, key=len, reverse=True))
        if len(set(stated.values())) < len(stated):
            raise AgheError("--user and --item name the same column.")
        return cls(stated)

    def with_user(self, source: Source, column: str, instead_of: Source) -> "Sides":
        """The sides once a table's users have been joined to `source`. Users stated elsewhere stay as stated."""
        if USER in self.stated and self.stated[USER][0] is not instead_of:
            return self
        return Sides({**self.stated, USER: (source, column)})

    def is_stated(self, source: Source, column: str) -> bool:
        return (source, column) in self.stated.values()

    def of_column(self, source: Source, column: str) -> int:
        """USER, ITEM, or 0 where nothing tells."""
        for side, place in self.stated.items():
            if place == (source, column):
                return side
        profile = source.profile(column)
        # Beside a title, "members" and "players" are counts.
        is_count = profile.kind == "number" and words.is_plural(column) and bool(name_columns(source))
        if is_count or not holds_ids(profile):
            return 0
        side = _side_of_name(column) or (USER if profile.holds_emails else 0)
        is_overruled = side in self.stated and self.stated[side][0] is source
        return 0 if is_overruled else side

    def conflict(self, source: Source, column: str, target: Source) -> bool:
        """Whether the column is of users and the table of items, or the other way round."""
        return self.of_column(source, column) * of_table(target) < 0

    def accord(self, source: Source, column: str, target: Source) -> int:
        """1 where the column and the table seem to be of one side, and -1 where not. Users tend to come first."""
        side = self.of_column(source, column) or (USER if column == source.columns[0] else ITEM)
        return side * of_table(target)


def find_column(option: str, name: str, sources: Sequence[Source]) -> Place:
    """The first table that has the column given with the option, and the column's own spelling."""
    for source in sources:
        found = source.table.find(name) or source.table.find(name.removeprefix(f"{source.name}."))
        if found:
            return source, found
    known = [column for source in sources for column in source.columns]
    raise AgheError(f'There is no column "{name}" for {option}. {nearest(name, known)}')


def of_table(source: Source) -> int:
    """Whether a table lists users or items: by its name or its id's, and else by its columns."""
    key = own_key(source)
    named = _side_of_name(words.type_name(source.name)) or _side_of_name(key or "")
    return named or of_attributes([profile for profile in source.profiles() if profile.name != key])


def of_attributes(profiles: Sequence[Profile]) -> int:
    """Whether these columns describe users or items. Items have prose, prices and pictures; people have ages."""
    balance = sum(map(_side_of_attribute, profiles))
    return (balance > 0) - (balance < 0)


def _side_of_name(name: str) -> int:
    if words.identifies(name, words.USER):
        return USER
    return ITEM if words.identifies(name, words.ITEM) else 0


def _side_of_attribute(profile: Profile) -> int:
    is_gender = bool(profile.counts) and {value.casefold() for value in profile.counts} <= _GENDERS
    if is_gender or profile.holds_emails or words.hints(profile.name, {"age", "birth", "phone", "zip", "postal"}):
        return USER
    has_cents = profile.kind == "number" and bool((profile.numbers % 1 > 0).any())
    is_title = words.is_a(profile.name, {"title"}) or (profile.kind == "phrase" and profile.word_count > 2.5)
    return ITEM if has_cents or is_title or profile.kind in ("prose", "image", "list", "vector") else 0
