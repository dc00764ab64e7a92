"""A table of links or interactions as a relation."""

from dataclasses import dataclass, field

from aghe.recipe.data import EdgeSpec, End, FeedbackSpec, ListColumn
from aghe.recipe.infer import words
from aghe.recipe.infer.doubts import second_readings
from aghe.recipe.infer.ends import Ends, IdColumn, is_basket
from aghe.recipe.infer.events import event_of
from aghe.recipe.infer.flat import adopt_columns
from aghe.recipe.infer.measures import Measures, find_measures
from aghe.recipe.infer.orientation import is_interaction, orient
from aghe.recipe.infer.profile import Profile
from aghe.recipe.infer.references import shared_values
from aghe.recipe.infer.schema import Log, Schema
from aghe.recipe.infer.source import Source

MAX_CATEGORIES = 50
MAX_EDGE_TEXTS = 100_000
MAX_EDGE_FEATURE_ROWS = 1_000_000


@dataclass
class Linker:
    """Adds relations to the schema. `types` remembers the columns that have named a type with no table."""

    schema: Schema
    types: dict[IdColumn, str] = field(default_factory=dict)

    def add(self, source: Source, ends: Ends) -> None:
        """Make the table a relation between its ends, and a log to recommend on if they are users and items."""
        orientation = orient(ends)
        measures = find_measures(self.schema, source, [end.name for end in ends.both])
        shared_type = self._shared_type(ends)
        is_measured = bool(measures.time or measures.weight)
        is_log = not shared_type and is_interaction(orientation, is_measured)
        start, finish = (orientation.user, orientation.item) if is_log else ends.both

        edge = EdgeSpec(
            table=source.name,
            source=self._end(start, shared_type, unnamed="user"),
            target=self._end(finish, shared_type, unnamed="item"),
            weight=measures.weight,
            time=measures.time,
            feedback=_feedback(source, measures) if is_log else FeedbackSpec(),
        )
        self._use(source, start.name, f"source of each edge ({edge.source.type})")
        self._use(source, finish.name, f"target of each edge ({edge.target.type})")
        for role, column in (("weight", measures.weight), ("time", measures.time)):
            if column:
                self._use(source, column, f"edge {role}")
        if not shared_type:
            adopt_columns(self.schema, finish, edge.target.type)
            adopt_columns(self.schema, start, edge.source.type)

        relation = self.schema.add_relation(source.name, self._with_features(source, edge))
        if is_log:
            self.schema.logs.append(Log(relation, source, orientation.user.name, orientation.item.name))
            self.schema.doubts += second_readings(source, ends, orientation, measures)
            self._allow_unknown_users(orientation.user)

    def _use(self, source: Source, column: str, role: str) -> None:
        source.use(column, role)
        self.schema.origin(source, column).use(column, role)

    def _end(self, end: IdColumn, shared_type: str | None, unnamed: str) -> End:
        entity = self.schema.referent(end.source, end.name)
        if entity:
            return self.schema.end_at(entity, end.source, [end.name])
        self.types[end] = shared_type or self._earlier_type(end) or self._new_type(end, unnamed)
        return End(type=self.types[end], column=[end.name], split=end.source.profile(end.name).split)

    def _shared_type(self, ends: Ends) -> str | None:
        """The type of both ends, where they are one kind of thing, as users and their friends are."""
        first, second = ends.both
        referents = [self.schema.referent(end.source, end.name) for end in ends.both]
        if referents[0] and referents[1]:
            return referents[0].name if referents[0] is referents[1] else None
        are_named_alike = first.source.table.has_header and (
            words.type_name(first.name) == words.type_name(second.name)
            or any(words.hints(end.name, words.PEER) for end in ends.both)
        )
        are_numbers = first.source.profile(first.name).whole_numbers
        if first.side * second.side < 0 or (are_numbers and not are_named_alike):
            return None
        if _overlap(first, second) <= (0.3 if are_named_alike else 0.5):
            return None
        known = [entity.name for entity in referents if entity] + list(filter(None, map(self._earlier_type, ends.both)))
        named = [word for end in ends.both for word in words.subject(end.name) if word not in words.PEER | {"column"}]
        if known:
            return known[0]
        return self.schema.new_type(named[0] if named else "node")

    def _earlier_type(self, end: IdColumn) -> str | None:
        """The type that another table's column has made of the same ids."""
        for other, name in self.types.items():
            are_numbers = end.source.profile(end.name).whole_numbers
            are_alike = words.subject(end.name) == words.subject(other.name) or end.side * other.side > 0
            is_comparable = (are_alike and end.source.table.has_header) or not are_numbers
            if other.source is not end.source and is_comparable and _overlap(end, other) > 0.3:
                return name
        return None

    def _new_type(self, end: IdColumn, unnamed: str) -> str:
        """Named for the column; or `unnamed`, where that is only called something like "sku" or "email"."""
        subject = [word for word in words.subject(end.name) if word not in words.ID | {"stock", "iid", "email"}]
        has_name = bool(subject) and (end.source.table.has_header or subject != ["column"])
        name = words.type_name("_".join(subject)) if has_name else unnamed
        namesake = next((entity for entity in self.schema.entities if entity.name == name), None)
        if namesake and namesake.spec.merge == "usual":
            return name
        if namesake and namesake.key and has_name:
            ids = (end.source.values(end.name), namesake.source.values(namesake.key))
            self.schema.doubts.append(
                f'{end.source.name}.{end.name} (such as "{ids[0].distinct[0]}") does not hold the ids of '
                f'{namesake.source.name} (such as "{ids[1].distinct[0]}"), so they are two node types. If they are '
                "one, make the ids alike with the table's derive key."
            )
        return self.schema.new_type(name)

    def _allow_unknown_users(self, user: IdColumn) -> None:
        """Someone whom the table of users lacks still has a history to learn from."""
        entity = self.schema.referent(user.source, user.name)
        if entity:
            entity.set(unknown="add")
        if user.source.profile(user.name).holds_emails:
            self.schema.notes.append(
                f"Users are known by their e-mail addresses ({user.name}), which lists and exports will show."
            )

    def _with_features(self, source: Source, edge: EdgeSpec) -> EdgeSpec:
        roles: dict[str, list[str]] = {"numbers": [], "categories": [], "text": []}
        for name in source.undecided():
            role = _feature_role(source, source.profile(name))
            if role in roles:
                roles[role].append(name)
                self._use(source, name, f"edge {role}")
            else:
                self.schema.origin(source, name).leave_out(name, role)
        categories = [ListColumn(column=name, split=source.profile(name).split) for name in roles["categories"]]
        text = {"text": roles["text"]} if roles["text"] else {}
        return edge.model_copy(update={"numbers": roles["numbers"], "categories": categories, "text": text})


def _overlap(first: IdColumn, second: IdColumn) -> float:
    values, others = (end.source.values(end.name).distinct for end in (first, second))
    return len(shared_values(values, others)) / max(1, min(len(values), len(others)))


def _feature_role(source: Source, profile: Profile) -> str:
    """The key of the edge's entry that takes the column, or else why it is left out."""
    is_few = len(set(profile.items)) <= MAX_CATEGORIES
    if profile.flaw:
        return profile.flaw
    if profile.is_private:
        return "personal data"
    if profile.name == source.spec.file_column:
        return "names the file"
    if profile.kind == "date":
        return "another time"
    if profile.kind in ("code", "number") and not is_few and is_basket(source, profile.name):
        return "the id of an order"
    if len(source) > MAX_EDGE_FEATURE_ROWS:
        return "too many rows for features on edges by default"
    if profile.kind == "number":
        is_position = words.hints(profile.name, words.POSITION) or (profile.whole_numbers and profile.variety == 1)
        return "a position or an id" if is_position else "numbers"
    if profile.kind in ("phrase", "list", "code") and is_few and profile.variety < 1:
        return "categories"
    if profile.kind in ("phrase", "prose", "list"):
        return "text" if len(source) <= MAX_EDGE_TEXTS else "slow to encode on so many edges"
    return "another id" if profile.kind == "code" else "not a feature of an edge"


def _feedback(source: Source, measures: Measures) -> FeedbackSpec:
    """The build finds what a log's columns say. It cannot know what only the values or the file's name show."""
    if event_of(source.name) == "dislike":
        return FeedbackSpec(kind="disliked")
    return FeedbackSpec(kind="rating") if measures.is_unnamed_rating else FeedbackSpec()
