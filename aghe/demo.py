"""A small synthetic catalogue of concerts, with drawn posters. Each signal hints at the style; none gives it away."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from aghe.io.files import replacing


class Style(NamedTuple):
    name: str
    words: str
    colour: tuple[int, int, int]


STYLES = [
    Style("folk", "fiddle banjo ballads harvest acoustic shanty harmony mandolin", (90, 140, 70)),
    Style("jazz", "saxophone swing quartet improvised bebop trumpet standards brushes", (60, 80, 170)),
    Style("metal", "riffs distortion thunder blast doom amplifiers growl headbanging", (170, 50, 50)),
    Style("techno", "synthesizer loops strobe bassline modular warehouse sequencer pulse", (190, 160, 50)),
]
PLAIN_WORDS = "evening live tour doors tickets stage encore guests night new album hall sound crowd".split()  # noqa: SIM905

RECIPE = """\
name = "demo"
about = "A synthetic catalogue, made by aghe demo. Its scores say nothing about real data."

[tables.concerts]
path = "concerts.csv"

[tables.visits]
path = "visits.csv"

[nodes.concert]
table = "concerts"
id = "id"
name = "title"
text = ["blurb"]
image = "posters/{id}.png"
numbers = ["price"]
categories = ["weekday"]
label = "style"

[edges.features]
table = "concerts"
source = { type = "concert", column = "id" }
target = { type = "musician", column = "musicians", split = "|" }

[edges.attended]
table = "visits"
source = { type = "visitor", column = "visitor" }
target = { type = "concert", column = "concert" }
weight = "stars"
feedback = "none"  # These stars are drawn at random, so every visit counts as a like.
time = "day"

[recommend]
relation = "attended"

# These two need no download.
[text]
encoder = "tfidf"

[image]
encoder = "pixels"
"""


def write_catalogue(folder: Path, concerts: int = 400, seed: int = 0) -> Path:
    """Write the tables, posters and recipe of that many `concerts` into `folder`, and return the recipe's path."""
    rng = np.random.default_rng(seed)
    (folder / "posters").mkdir(parents=True, exist_ok=True)
    styles = rng.integers(len(STYLES), size=concerts)

    rows = []
    for number, style in enumerate(styles):
        rows.append(_concert(number, style, concerts, rng))
        if number % 50 != 49:  # Some concerts lack a poster, as real ones do.
            _poster(_hint(style, 0.6, rng), rng).save(folder / "posters" / f"c{number:03}.png")
    _write(folder / "concerts.csv", ["id", "title", "blurb", "musicians", "price", "weekday", "style"], rows)
    _write(folder / "visits.csv", ["visitor", "concert", "stars", "day"], _visits(styles, rng))
    with replacing(folder / "aghe.toml") as scratch:
        scratch.write_text(RECIPE, encoding="utf-8")
    return folder / "aghe.toml"


def _hint(style: int, probability: float, rng: np.random.Generator) -> int:
    """The true style with that probability, and otherwise any."""
    return int(style) if rng.random() < probability else int(rng.integers(len(STYLES)))


def _concert(number: int, style: int, concerts: int, rng: np.random.Generator) -> list[object]:
    telling_words = [rng.choice(STYLES[_hint(style, 0.45, rng)].words.split()) for _ in range(4)]
    blurb = " ".join(rng.permutation([*telling_words, *rng.choice(PLAIN_WORDS, 6)]))
    musicians = set()
    for _ in range(3):
        own_style = _hint(style, 0.5, rng)
        musicians.add(f"Musician {own_style + len(STYLES) * rng.integers(concerts // 12 + 1)}")
    price = round(rng.lognormal(3 + 0.1 * style, 0.4))
    weekday = rng.choice(["Thu", "Fri", "Sat", "Sun"])
    title = f"{str(telling_words[0]).title()} {rng.choice(PLAIN_WORDS)} {number}"
    label = STYLES[style].name if number % 10 else ""  # Some lack a label, too.
    return [f"c{number:03}", title, blurb, "|".join(sorted(musicians)), price, weekday, label]


def _visits(styles: np.ndarray, rng: np.random.Generator) -> list[list[object]]:
    """Each visitor goes to ten concerts, mostly famous ones of their own style. `styles` has each concert's."""
    concerts = len(styles)
    fame = rng.lognormal(0, 0.8, concerts)
    visits: list[list[object]] = []
    for visitor in range(concerts // 2):
        appeal = fame * np.where(styles == visitor % len(STYLES), 10, 1)
        for concert in rng.choice(concerts, min(concerts, 10), replace=False, p=appeal / appeal.sum()):
            day = np.datetime64("2024-01-01") + int(rng.integers(365))
            visits.append([f"v{visitor:03}", f"c{concert:03}", rng.integers(1, 6), day])
    return visits


def _poster(style: int, rng: np.random.Generator) -> Image.Image:
    colour = np.clip(STYLES[style].colour + rng.normal(0, 30, 3), 0, 255).astype(int)
    image = Image.new("RGB", (64, 96), tuple(colour.tolist()))
    for _ in range(3):
        circle = (int(rng.integers(10, 54)), int(rng.integers(10, 86)), int(rng.integers(6, 16)))
        ink = tuple(rng.integers(256, size=3).tolist())
        ImageDraw.Draw(image).regular_polygon(circle, 3 + style**2, int(rng.integers(90)), ink)
    return image


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
