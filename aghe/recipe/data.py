"""The keys of a recipe that say how files become a graph."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from aghe.recipe.base import Columns, Name, Pattern, Strict, Texts, listed, short_for

TMDB_API = "https://api.themoviedb.org/3"


def _as_passages(value: Any) -> Any:
    """Let bare columns stand for one passage, named "text"."""
    if isinstance(value, dict):
        return value
    return {"text": value} if value else {}


Separator = Annotated[str, Field(min_length=1)]
Passages = Annotated[dict[Name, Columns], BeforeValidator(_as_passages)]


class Derived(Strict):
    """A new column: `pattern` cuts, then `replace` and `case` rewrite, then `format` wraps.

    `field` stands alone. It takes one value of each JSON object in a list cell.
    """

    column: str
    field: str | None = None
    pattern: Pattern | None = None
    replace: dict[Separator, str] = {}
    case: Literal["lower", "upper"] | None = None
    format: str = "{}"

    @model_validator(mode="after")
    def _field_stands_alone(self) -> Self:
        if self.field and (self.pattern or self.replace or self.case or self.format != "{}"):
            raise ValueError('"field" goes with no other key but "column".')
        return self


class Melt(Strict):
    """A matrix as a row for each filled cell: the `keep` columns, then the cell's column name and its value."""

    keep: Columns
    names: str
    values: str
    skip_zeros: bool = False


class Unnest(Strict):
    """List cells as a row for each item, in the column `into`.

    With `mark`, an item such as "N7-0" leaves its last digit in a column of that name, and an unmarked item a 1.
    With `once_for`, an unmarked item comes only once for each value of that column.
    """

    columns: Annotated[Columns, Field(min_length=1)]
    split: Separator | None = None
    into: str
    mark: str | None = None
    once_for: str | None = None


class Join(Strict):
    """Brings `columns` from another `table`, by matching key columns."""

    table: str
    on: str
    to: str | None = None
    columns: Columns


class Filter(Strict):
    """A row passes if its cell is filled and meets every condition given."""

    column: str
    matches: Pattern | None = None
    one_of: Texts | None = None
    none_of: Texts | None = None
    min: float | None = None
    max: float | None = None


class TableSpec(Strict):
    path: Columns = []
    optional: bool = False
    separator: Separator | None = None
    encoding: str | None = None
    header: Annotated[int, Field(ge=1)] | None = None
    columns: Columns | None = None
    short_rows: Literal["refuse", "pad"] = "refuse"
    bad_rows: Literal["refuse", "skip"] = "refuse"
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    missing: Texts = []
    not_missing: Texts = []
    uneven_parts: bool = False
    file_column: str | None = None
    melt: Melt | None = None
    unnest: Unnest | None = None
    derive: dict[str, Derived] = {}
    join: Annotated[list[Join], BeforeValidator(listed)] = []
    keep: Annotated[list[Annotated[Filter, short_for("column")]], BeforeValidator(listed)] = []


class ListColumn(Strict):
    """A column whose cells may hold several values, with `split` between them."""

    column: str
    split: Separator | None = None


class LabelSpec(ListColumn):
    """The column that classifiers predict."""

    classes: Texts | None = None
    multilabel: bool = False


class VectorSpec(Strict):
    """A column of number lists, or a `.npy` matrix with a file of its rows' ids."""

    column: str | None = None
    path: str | None = None
    ids: str | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.column) == bool(self.path) or bool(self.path) != bool(self.ids):
            raise ValueError('give either "column", or both "path" and "ids".')
        return self


class SubgraphSpec(Strict):
    """An edge table with an owner column, or the node's neighbourhood over some relations."""

    table: str | None = None
    owner: str | None = None
    source: str | None = None
    target: str | None = None
    relations: Columns = []
    hops: int = Field(default=1, ge=1, le=3)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        stated = [self.table, self.owner, self.source, self.target]
        is_clear = not any(stated) if self.relations else all(stated)
        if not is_clear:
            raise ValueError('give either "relations", or all of "table", "owner", "source" and "target".')
        return self


class ContentSpec(Strict):
    """The columns that become features, of a node or of an edge."""

    text: Passages = {}
    numbers: Columns = []
    dates: Columns = []
    categories: Annotated[list[Annotated[ListColumn, short_for("column")]], BeforeValidator(listed)] = []

    def content_columns(self) -> list[str]:
        """Every column that feeds a feature."""
        passages = [column for columns in self.text.values() for column in columns]
        return [*passages, *self.numbers, *self.dates, *(category.column for category in self.categories)]


class NodeSpec(ContentSpec):
    table: str
    id: str | None = None
    name: str | None = None
    merge: Literal["first", "usual"] = "first"
    group: str | None = None
    given_split: str | None = None
    unknown: Literal["drop", "add"] = "drop"
    pad_ids: bool = False
    label: Annotated[LabelSpec, short_for("column")] | None = None
    image: Columns = []
    image_split: Separator | None = None
    vectors: Annotated[list[Annotated[VectorSpec, short_for("column")]], BeforeValidator(listed)] = []
    subgraph: SubgraphSpec | None = None


class End(Strict):
    """One end of an edge. Without a column, it is the node that the row itself describes."""

    type: Name
    column: Columns = []
    split: Separator | None = None

    @model_validator(mode="before")
    @classmethod
    def _accept_plural(cls, given: Any) -> Any:
        if isinstance(given, dict) and "column" not in given:
            return {"column" if key == "columns" else key: value for key, value in given.items()}
        return given


class WordLists(Strict):
    """What the words of one column mean."""

    column: str | None = None
    liked: Texts = []
    seen: Texts = []
    disliked: Texts = []
    order: Texts = []

    def words(self) -> list[str]:
        return [*self.liked, *self.seen, *self.disliked, *self.order]


class FeedbackSpec(WordLists):
    """Which rows of a relation are liked, merely seen or disliked. `column` is the weight unless stated."""

    kind: Literal["auto", "none", "seen", "disliked", "rating", "vote", "amount"] = "auto"
    liked_from: float | None = None
    disliked_below: float | None = None
    also: list[WordLists] = []

    def columns(self) -> list[str]:
        return [rule.column for rule in (self, *self.also) if rule.column]

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        has_threshold = self.liked_from is not None or self.disliked_below is not None
        if self.words() and (has_threshold or self.kind != "auto"):
            raise ValueError('give either lists of words, or a "kind" and thresholds.')
        if has_threshold and self.kind not in ("auto", "rating"):
            raise ValueError('"liked_from" and "disliked_below" are for the kind "rating".')
        if self.liked_from is not None and self.disliked_below is not None and self.disliked_below > self.liked_from:
            raise ValueError('"disliked_below" cannot be above "liked_from".')
        if self.also and not self.words():
            raise ValueError('"also" goes with lists of words.')
        if not all(rule.column and rule.words() for rule in self.also):
            raise ValueError('each entry of "also" has a "column" and lists of words.')
        return self


class EdgeSpec(ContentSpec):
    table: str
    source: End
    target: End
    weight: str | None = None
    time: str | None = None
    damping: Literal["auto", "log", "none"] = "auto"
    undirected: bool = False
    repeats: Literal["auto", "count", "merge", "keep"] = "auto"
    feedback: Annotated[FeedbackSpec, short_for("kind")] = Field(default_factory=FeedbackSpec)


class ImportSpec(Strict):
    """A graph that is already made. `without` and `undirected` name relations."""

    format: Literal["hgb", "pyg", "parquet"] = "pyg"
    path: str | None = None
    without: Columns = []
    undirected: Columns = []


class Download(Strict):
    """A file for `aghe fetch`. A zip archive is unpacked, and `path` names a file that it holds."""

    url: str
    path: str
    sha256: str | None = None
    unzip: bool = False


class TmdbSpec(Strict):
    """Where `aghe fetch --posters` finds IMDb ids, and where it puts what TMDB returns."""

    table: str
    column: str
    posters: str = "posters"
    plots: str = "plots.csv"
    api: str = TMDB_API
