"""The names of results."""

import json
from typing import Any

from aghe.io.files import digest_of
from aghe.io.result import Stage


def key_of(stage: Stage, inputs: Any, space: str | None = None) -> str:
    """A name that changes with the stage's version and its inputs, and with nothing else.

    `inputs` holds plain values only: an object would bring its class's name into the key.
    `space` is the id of the space that the result belongs to, by which `clean` knows to keep it.
    """
    digest = digest_of(json.dumps([stage.version, inputs]))
    return "-".join(filter(None, [stage.name, space, digest]))
