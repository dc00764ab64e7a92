import numpy as np
import pyarrow as pa
import pytest

from aghe.io.tables.dates import numbers_as_seconds
from aghe.io.tables.numbers import parse_number
from aghe.io.tables.text import TEXT, strip_markup


@pytest.mark.parametrize(
    ("cell", "mark", "value"),
    [
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1 234,5", ",", 1234.5),
        ("12,34,567", ".", 1234567),
        ("-$5.50", ".", -5.5),
        ("(500)", ".", -500),
        ("1.2M", ".", 1.2e6),
        ("2h 22min", ".", 142),
        ("1,5e3", ",", 1500),
        ("\uff11\uff12", ".", 12),
        ("12,5", ".", None),
        ("1.2.3", ".", None),
        ("2001-04-25", ".", None),
        ("8/10", ".", None),
    ],
)
def test_numbers(cell, mark, value):
    assert (parse_number(cell, mark) or [None])[0] == value


@pytest.mark.parametrize("value", [20240131, 45322, 1706659200, 1706659200_000, 1706659200_000_000])
def test_a_time_written_as_a_number(value):
    assert numbers_as_seconds(np.array([value], float)).tolist() == [1706659200]


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ("<p>Salt &amp; <b>pepper</b></p><script>alert(1)</script>", "Salt & pepper"),
        ('<span class="broken"', None),
        ("a < b and c > d, List<String>, R&D", "a < b and c > d, List<String>, R&D"),
        ("**Bold** [link](https://example.org/x)", "Bold link"),
    ],
)
def test_markup_is_stripped_and_text_is_kept(cell, text):
    assert strip_markup(pa.array([cell], TEXT)).to_pylist() == [text]
