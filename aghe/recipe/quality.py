"""`quality`, the one key that chooses both backbones."""

from collections.abc import Mapping
from typing import Any, Literal

Quality = Literal["default", "best"]

# Chosen on the films of benchmarks/tuning_data.py.
BEST_MODELS = {"text": "intfloat/e5-large-v2", "image": "google/siglip2-base-patch16-224"}


def with_models(keys: Mapping[str, Any]) -> dict[str, Any]:
    """A recipe's unchecked `keys`, with the models that its `quality` stands for wherever it names none itself."""
    filled = dict(keys)
    if keys.get("quality") != "best":
        return filled
    for section, model in BEST_MODELS.items():
        stated = keys.get(section, {})
        if isinstance(stated, dict):
            filled[section] = {"encoder": model} | stated
    return filled
