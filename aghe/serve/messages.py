"""What the server takes and gives, with the limits on each request."""

from typing import Annotated, Self

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, model_validator

MAX_BODY = 1_000_000  # Bytes.
MAX_K = 1000
MAX_HISTORY = 1000
MAX_AMONG = 10_000
MAX_TEXT = 1000  # Characters in an id, a query or a condition.
MAX_CAPS = 10

Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]
Id = Annotated[Text, Field(coerce_numbers_to_str=True, description="An id. A whole number stands for its digits.")]
Count = Annotated[int, Field(ge=1, le=MAX_K, strict=True)]
History = Annotated[list[Id], Field(max_length=MAX_HISTORY, description="Item ids, oldest first.")]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ListQuestion(Question):
    k: Count = Field(10, description="How many to list.")
    where: Text | None = Field(None, description="A condition on the listed nodes' columns, such as price<50.")
    among: list[Id] | None = Field(None, max_length=MAX_AMONG, description="The only candidates.")
    max_per: dict[Text, Count] | None = Field(
        None, max_length=MAX_CAPS, description="For a column, how many results may share one value of it."
    )


class Recommend(ListQuestion):
    """For a user, for a visitor's history, or for a user who has that history in the basket."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"user": "7", "k": 10}]})

    user: Id | None = None
    history: History | None = None
    allow_seen: bool = Field(False, description="Keep the items that the user already has.")
    explain: bool = Field(False, description="Give a reason for each item.")

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if self.user is None and self.history is None:
            raise ValueError("give a user, a history, or both")
        return self


class Similar(ListQuestion):
    model_config = ConfigDict(json_schema_extra={"examples": [{"id": "7", "k": 10}]})

    id: Id = Field(description="An id, type:id or name.")
    type: Text | None = Field(None, description="The node type to list.")


class Search(ListQuestion):
    model_config = ConfigDict(json_schema_extra={"examples": [{"text": "red kettle", "k": 10}]})

    text: Text | None = None
    image: Base64Bytes | None = Field(None, description="In place of text: an image file's contents, in base 64.")
    type: Text | None = Field(None, description="The node type to list.")


class Vector(Question):
    """Of a node, or of a visitor's history."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"id": "7"}]})

    id: Id | None = Field(None, description="An id, type:id or name.")
    history: History | None = None
    composition: Text | None = Field(None, description="One that is embedded. By default retrieval, if it is.")


class Answer(BaseModel):
    space: str = Field(description="Vectors and scores of one space can be compared.")
    notes: list[str] = Field(description="What the command line would warn of, such as an unknown id.")


class Entry(BaseModel):
    model_config = ConfigDict(extra="allow")

    source: str
    target: str
    rank: int
    score: float
    name: str


class Ranking(Answer):
    results: list[Entry]


class VectorAnswer(Answer):
    vector: list[float]


class Health(BaseModel):
    status: str
    space: str
    loaded: str = Field(description="When the vectors in use were loaded, in UTC.")
    problem: str | None = Field(description="Why newer vectors could not be loaded. The earlier ones are served.")


class Refusal(BaseModel):
    detail: str = Field(description="The cause.")
