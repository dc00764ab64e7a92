"""Thumbnails that the report carries inside itself."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

from aghe.io.images.decode import UnreadableImage, open_rgb

SIZE = 72

ImagePaths = Sequence[Sequence[str]]  # The files of each node.


def thumbnail(paths: Sequence[str]) -> str | None:
    """The first of `paths` as the address of a small WebP, or None if there is none that can be read."""
    try:
        image = open_rgb(Path(paths[0]), at_least=SIZE)
    except (IndexError, UnreadableImage):
        return None
    image.thumbnail((SIZE, SIZE))
    file = io.BytesIO()
    image.save(file, "WEBP", quality=45, method=2)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()
