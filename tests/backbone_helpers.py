"""What a backbone makes of some texts or images, before the autoencoder."""

from pathlib import Path

import pyarrow as pa
from helpers import picture

from aghe import Runtime
from aghe.encode.image import ImageEncoder
from aghe.encode.text import TextEncoder
from aghe.recipe.settings import ImageSettings, TextSettings


def text_vectors(model, texts, precision="float32", **settings):
    encoder = TextEncoder(TextSettings(encoder=str(model), precision=precision, **settings), 0, Runtime(threads=1))
    return encoder.read(pa.table({"text": texts}))


def image_vectors(model, rows, **settings):
    """Each row lists the seeds of its pictures, which are written as SEED.png."""
    for seed in {seed for row in rows for seed in row}:
        Path(f"{seed}.png").write_bytes(picture(seed, (30 + 10 * seed, 45)))
    columns = {
        "digest": [list(map(str, row)) for row in rows],
        "path": [[f"{seed}.png" for seed in row] for row in rows],
    }
    encoder = ImageEncoder(ImageSettings(encoder=str(model), precision="float32", **settings), 0, Runtime())
    return encoder.read(pa.table(columns))
