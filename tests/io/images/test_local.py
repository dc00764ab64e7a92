from pathlib import Path

import numpy as np
import pytest
from helpers import picture, write_files
from PIL import Image

from aghe import AgheError, Project
from aghe.io.images import decode, finder
from aghe.io.images.decode import UnreadableImage, open_rgb


def summary(files, rows, template="{photo}", **settings):
    write_files({f"data/{name}": content for name, content in files.items()})
    write_files(
        {"data/t.csv": "id,name,photo\n" + "".join(f"{n},{name},{photo}\n" for n, (name, photo) in enumerate(rows))}
    )
    node = {"table": "t", "id": "id", "name": "name", "image": template}
    recipe = {"name": "x", "tables": {"t": {"path": "t.csv"}}, "nodes": {"n": node}, "image_sources": settings}
    report = Project.build(recipe, data="data").summary()
    return report["content"]["n"]["image"], "\n".join(note["text"] for note in report["notes"])


@pytest.mark.parametrize(
    ("mode", "colour", "format", "expected"),
    [
        ("RGB", (200, 10, 10), "WEBP", (200, 10, 10)),
        ("L", 90, "JPEG", (90, 90, 90)),
        ("I;16", 90 * 256, "PNG", (90, 90, 90)),
        ("CMYK", (0, 255, 255, 0), "JPEG", (255, 0, 0)),
        ("RGBA", (0, 0, 0, 0), "PNG", (255, 255, 255)),
        ("LA", (0, 128), "PNG", (127, 127, 127)),
    ],
)
def test_every_kind_of_image_becomes_rgb_whatever_its_extension(mode, colour, format, expected):
    Image.new(mode, (20, 20), colour).save("image.gif", format)
    assert open_rgb(Path("image.gif")).getpixel((10, 10)) == pytest.approx(expected, abs=4)


def test_exif_rotation_is_applied():
    pixels, exif = np.zeros((16, 32, 3), np.uint8), Image.Exif()
    pixels[:, :16], exif[0x0112] = 255, 6
    Image.fromarray(pixels).save("turned.jpg", exif=exif)
    upright = open_rgb(Path("turned.jpg"))
    assert upright.size == (16, 32)
    assert upright.getpixel((8, 4))[0] > 240 > 15 > upright.getpixel((8, 28))[0]


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_too_many_pixels_are_refused(monkeypatch, format):
    monkeypatch.setattr(decode, "MAX_PIXELS", 100)
    Path("big.png").write_bytes(picture(format=format))
    with pytest.raises(UnreadableImage, match="too many pixels"):
        open_rgb(Path("big.png"))


def test_missing_and_unreadable_images_are_counted_and_named():
    files = {"a.png": picture(1), "b.WEBP": picture(2), "cut.jpg": picture(3, format="JPEG")[:700], "empty.jpg": b""}
    count, notes = summary(files, [("x", name) for name in ("a.png", "b.jpg", "cut.jpg", "empty.jpg", "gone.jpg", "")])
    assert count == 2
    assert "2 images left out, unreadable: cut.jpg, empty.jpg" in notes
    assert "1 image left out, not found: gone.jpg" in notes


def test_pictures_are_looked_at_again_only_when_their_folder_changes(monkeypatch):
    rows = [("x", "photos/a.png"), ("y", "photos/b.png")]
    assert summary({"photos/a.png": picture(1)}, rows)[0] == 1
    with monkeypatch.context() as patch:
        patch.setattr(finder, "find_files", None)
        assert summary({}, rows) == (1, "1 image left out, not found: photos/b.png")
    assert summary({"photos/b.png": picture(2)}, rows)[0] == 2
    assert summary({"photos/a.png": b"damaged"}, rows) == (1, "1 image left out, unreadable: photos/a.png")


def test_a_path_cannot_leave_the_data_folder_unless_allowed():
    write_files({"outside/a.png": picture(), "data/keep": ""})
    Path("data/link.png").symlink_to(Path("outside/a.png").absolute())
    rows = [("x", photo) for photo in ("../outside/a.png", Path("outside/a.png").absolute(), "link.png")]
    count, notes = summary({}, rows)
    assert count == 0 and "3 images left out, outside the data folder" in notes
    assert summary({}, rows, allow_folders=["../outside"])[0] == 3
    with pytest.raises(AgheError, match="allow_folders"):
        summary({}, [("x", "a")], "../outside/{photo}.png")


def test_the_recipes_own_folder_may_be_a_link():
    write_files({"disk/a.png": picture(), "data/keep": ""})
    Path("data/photos").symlink_to(Path("disk").absolute())
    assert summary({}, [("x", "a")], "photos/{photo}.png")[0] == 1


def test_a_placeholder_is_masked_but_one_products_shared_photo_is_not():
    rows = [(f"Product {n}", "none.png") for n in range(9)] + [(f"Plain tee size {n}", "tee.png") for n in range(9)]
    count, notes = summary({"none.png": picture(1), "tee.png": picture(2)}, rows)
    assert count == 9 and "9 images left out, a placeholder: none.png" in notes
