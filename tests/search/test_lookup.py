import pyarrow as pa
import pytest

from aghe import AgheError
from aghe.graph.graph import Graph, Nodes
from aghe.io.tables.text import TEXT
from aghe.search import lookup as looking
from aghe.search.lookup import Lookup


@pytest.fixture(params=["scanned", "hashed"])
def lookup(request, monkeypatch):
    monkeypatch.setattr(looking, "SCANS_BEFORE_HASHING", 100 if request.param == "scanned" else 0)
    users = pa.array(["1984", "12748.0", "007"], TEXT)
    books = Nodes(pa.array(["b1", "b2", "b3", "b4"], TEXT), pa.array(["1984", "Emma", "emma", "b1"], TEXT))
    return Lookup(Graph({"user": Nodes(users, users), "book": books}, {}))


def test_ids_become_rows(lookup, caplog):
    assert lookup.rows("book", ["b3", " b1 ", "book:b2", "b9", "b3"]).tolist() == [2, 0, 1, -1, 2]
    assert lookup.rows("user", ["1984.0"]).tolist() == [lookup.find("user:1984.0").row] == [0]
    assert lookup.known_rows("user", [1984, 12748], "--among").tolist() == [0]
    assert 'no user has the id: 12748. Did you mean "12748.0"?' in caplog.text
    with pytest.raises(AgheError, match=r'None of the ids in the history \(B1\) is a book. Did you mean "b1"'):
        lookup.known_rows("book", ["B1"], "the history")


def test_an_id_that_is_nearly_known_is_pointed_out(lookup):
    assert [lookup.near_miss("user", one) for one in (12748, "1984.0", 7, "127480")] == ["12748.0", "1984", "007", None]
    with pytest.raises(AgheError, match=r"Did you mean user:12748\.0"):
        lookup.find("12748")
    with pytest.raises(AgheError, match=r"Did you mean book:b2 \(Emma\)"):
        lookup.find("Emm")


def test_text_that_fits_two_nodes_is_refused_with_both_readings(lookup):
    with pytest.raises(AgheError, match=r"user:1984 \(1984\), book:b1 \(1984\)"):
        lookup.find("1984")
    with pytest.raises(AgheError, match=r"book:b2 \(Emma\), book:b3 \(emma\)"):
        lookup.find("EMMA")
    assert lookup.find("book:1984") == lookup.find("b1") == ("book", 0)
    assert lookup.find("user:1984") == ("user", 0)
