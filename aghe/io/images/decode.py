"""An image file as upright RGB pixels, whatever its name says it is."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from aghe.errors import AgheError

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
MAX_PIXELS = 80_000_000


class UnreadableImage(AgheError):
    def __init__(self, path: Path | bytes, cause: str) -> None:
        super().__init__(f"{path!s:.200} has changed or gone while aghe was reading it ({cause}). Run embed again.")
        self.cause = cause


def open_rgb(path: Path | bytes, at_least: int = 512) -> Image.Image:
    """A large JPEG is decoded at a fraction of its size, no smaller than `at_least` pixels a side."""
    try:
        with Image.open(io.BytesIO(path) if isinstance(path, bytes) else path, formats=FORMATS) as file:
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            file.draft(None, (at_least, at_least))
            image = ImageOps.exif_transpose(file)
    except Image.DecompressionBombError:
        raise UnreadableImage(path, "too many pixels") from None
    except Exception:  # Pillow's decoders raise errors of a dozen kinds on damaged files.
        raise UnreadableImage(path, "unreadable") from None
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        # Shops show cut-outs on white; dropping the alpha channel would show whatever lies under it.
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return image.convert("RGB")
