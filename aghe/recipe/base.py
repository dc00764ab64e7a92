"""What every part of a recipe shares: strict keys, and a few kinds of value."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from aghe.errors import nearest


class Strict(BaseModel):
    """A table of the recipe. It converts no types, refuses unknown keys, and cannot be changed."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f'there is no key "{key}". {nearest(key, cls.model_fields)}')
        return given


def check_name(name: str) -> str:
    """Refuse a `name` that could not be a file's name or a PyG attribute."""
    if not re.fullmatch(r"[^\W_][\w-]{0,63}", name) or "__" in name:
        raise ValueError(f'"{name}" cannot be a name. Use up to 64 letters, digits, "-" and single "_".')
    return name


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f'"{pattern}" is not a regular expression: {error}.') from None
    return pattern


def listed(value: Any) -> Any:
    """Let a single `value` stand for a list of one."""
    return value if isinstance(value, list) else [value]


def short_for(key: str) -> BeforeValidator:
    """Let a bare string stand for a table with only `key`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _as_texts(values: Any) -> Any:
    return [str(value) if type(value) is int else value for value in listed(values)]


Name = Annotated[str, AfterValidator(check_name)]
Pattern = Annotated[str, AfterValidator(_check_pattern)]
Columns = Annotated[list[str], BeforeValidator(listed)]
Texts = Annotated[list[str], BeforeValidator(_as_texts)]
