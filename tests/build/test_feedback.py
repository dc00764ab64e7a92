from pathlib import Path

import numpy as np
import pytest
from helpers import build, pairs

from aghe import AgheError
from aghe.graph.feedback import DISLIKED, LIKED, SEEN
from aghe.store.graphs import load_graph, save_graph

LOG = """
[tables.log]
path = "log.csv"
[edges.did]
table = "log"
source = {type = "user", column = "user"}
target = {type = "item", column = "item"}
"""
TIMED = 'time = "time"\n'


def log_of(title, cells, keys="", items=None):
    """One user's rows at rising times, each for another item unless `items` names them."""
    cells = cells.split()
    rows = [f"u,{items[n] if items else n},{cell.replace('~', '')},{n}\n" for n, cell in enumerate(cells)]
    return build(LOG + TIMED + keys, {"log.csv": f"user,item,{title},time\n" + "".join(rows)})


def marks(graph, relation="did", liked_from=None):
    return "".join({LIKED: "+", SEEN: ".", DISLIKED: "-"}[mark] for mark in graph.feedback(relation, liked_from))


@pytest.mark.parametrize("is_weight", [True, False])
@pytest.mark.parametrize(
    ("title", "cells", "expected"),
    [
        ("rating", "1 2 3 3.5 5 ~", "--.+++"),
        ("Book-Rating", "0 0 0 0 2 5 6 10", "++++--++"),
        ("rating", "-1 3 7 10", "+-++"),
        ("stars", "4 5", "++"),
        ("rating", "1 1", "++"),
        ("rating", "-7.5 0 9", "-.+"),
        ("clicked", "1 0 1", "+.+"),
        ("vote", "1 -1 0", "+-."),
        ("Quantity", "1 2 -3 5", "++-+"),
        ("plays", "1 2 5", "+++"),
    ],
)
def test_numbers_mean_what_they_say(title, cells, expected, is_weight):
    graph, notes = log_of(title, cells, f'weight = "{title}"' if is_weight else "")
    assert marks(graph) == expected
    assert (graph.adjacency(graph.schema.steps[0]).toarray()[0] > 0).tolist() == [mark == "+" for mark in expected]
    assert graph.leaving(graph.schema.steps[1])[0].tolist() == [n for n, mark in enumerate(expected) if mark == "+"]
    assert set(expected) == {"+"} or f'did: "{title}"' in notes


@pytest.mark.parametrize(
    ("title", "cells", "expected"),
    [
        ("feedback", "like Dislike like", "+-+"),
        ("x", "thumbs_up thumbs_down", "+-"),
        ("order_status", "delivered Cancelled returned on_hold", "+.-+"),
        ("is_returned", "False True", "+-"),
        ("voted_up", "true false", "+-"),
        ("is_like", "0 0 0 0 1", "+++++"),
        ("filling", "down wool cotton", "+++"),
        ("reordered", "0 1", "++"),
        ("Bestellstatus", "geliefert storniert Retoure", "+.-"),
        ("État", "Livrée Annulée Remboursé", "+.-"),
        ("x", "entregado devuelto", "+-"),
        ("retourniert", "nein ja", "+-"),
        ("state", "Ohio Utah Iowa", "+++"),
        ("event_source", "web app", "++"),
        ("status", "ok ok", "++"),
    ],
)
def test_words_and_flags_mean_what_they_say(title, cells, expected):
    assert marks(log_of(title, cells)[0]) == expected


def test_a_weight_with_no_telling_name_is_a_rating_if_most_are_high():
    assert marks(log_of("c3", "5 4 4 1 " * 10, 'weight = "c3"')[0]) == "+++-" * 10
    assert marks(log_of("c3", "1 1 2 5 " * 10, 'weight = "c3"')[0]) == "++++" * 10


def test_events_have_an_order():
    graph, notes = log_of("event", "view addtocart transaction impression")
    assert marks(graph) == "+++." and graph.edges["did"].weight[:3].tolist() == [1, 2, 4]
    assert "transaction weighing 4" in notes


@pytest.mark.parametrize(
    ("title", "cells", "whole", "without_last"),
    [
        ("rating", "5 1", ".-", "+"),
        ("rating", "1 5 3", "...", ".+"),
        ("quantity", "2 -2", ".-", "+"),
        ("quantity", "12 -1", "+.", "+"),
        ("quantity", "-2 2", ".+", "-"),
        ("quantity", "1 1 -1 -1", "..--", "++."),
        ("vote", "1 1 -1", "..-", "++"),
        ("clicked", "1 0", "+.", "+"),
    ],
)
def test_later_rows_count_unless_they_are_held_out(title, cells, whole, without_last):
    graph, _ = log_of(title, cells, f'weight = "{title}"', items="aaaa")
    outline = save_graph(graph, Path("stored"))
    graph = load_graph(Path("stored"), outline)
    assert marks(graph) == whole
    assert marks(graph.without({"did": np.arange(len(whole)) == len(whole) - 1})) == without_last


def test_without_times_the_last_row_is_the_latest_rating():
    graph, _ = build(LOG + 'weight = "rating"', {"log.csv": "user,item,rating\nu,a,5\nu,a,1\nu,a,5\n"})
    assert graph.edges["did"].weight[graph.liked("did")].tolist() == [5]


def test_a_return_in_another_table_undoes_the_purchase():
    returns = LOG.replace("log", "back").replace("did", "returned")
    graph, _ = build(LOG + returns, {"log.csv": "user,item\nu,a\nu,b\n", "back.csv": "user,item\nu,b\n"})
    assert (marks(graph), marks(graph, "returned")) == ("+.", "-")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ('feedback = "none"', "++++"),
        ('feedback = "seen"', "...."),
        ("feedback = {liked_from = 2}", "-+++"),
        ("feedback = {liked_from = 5, disliked_below = 2}", "-..+"),
        ('feedback = "amount"', "++++"),
        ("feedback = {seen = [1], disliked = [5]}", ".++-"),
    ],
)
def test_the_recipe_overrules(keys, expected):
    assert marks(log_of("rating", "1 2 4 5", f'weight = "rating"\n{keys}')[0]) == expected


def test_the_recommenders_threshold_overrules():
    graph, _ = log_of("rating", "1 2 4 5", 'weight = "rating"')
    assert (marks(graph, liked_from=2), marks(graph, liked_from=5)) == ("-+++", "--.+")


def test_a_word_that_the_recipe_does_not_list_is_refused():
    keys = 'feedback = {column = "art", order = ["sehen", "kaufen"]}'
    assert log_of("art", "sehen kaufen", keys)[0].edges["did"].weight.tolist() == [1, 2]
    with pytest.raises(AgheError, match='row 3, column "art": "retour" is not among'):
        log_of("art", "sehen retour", keys)


@pytest.mark.parametrize(
    ("title", "cells", "unknown", "expected"),
    [
        ("status", "dostarczone dostarczone zwrot", "dostarczone, zwrot", "++."),
        ("order_status", "delivered delivered lost returned", "lost", "++.-"),
        ("status", "1 1 9", "1, 9", "++."),
        ("x", "view buy buy regret", "regret", "+++."),
    ],
)
def test_an_unknown_word_is_refused_with_a_rule_that_can_be_pasted(title, cells, unknown, expected):
    with pytest.raises(AgheError, match=f'"{title}" that may or may not be likes: {unknown}\\. ') as refusal:
        log_of(title, cells)
    rule = str(refusal.value).partition("as in ")[2]
    assert marks(log_of(title, cells, rule)[0]) == expected


def test_stated_words_leave_the_other_columns_in_force():
    keys = 'weight = "rating"\nfeedback = {column = "status", liked = ["ok"], seen = ["no"]}'
    rows = "user,item,rating,status,is_returned\nu,a,5,ok,0\nu,b,1,ok,0\nu,c,5,no,0\nu,d,5,ok,1\n"
    assert marks(build(LOG + keys, {"log.csv": rows})[0]) == "+-.-"


def test_unknown_words_are_asked_about_in_each_column():
    files = {
        "log.csv": "user,item,status,payment_status\nu,a,wyslane,oplacone\nu,b,wyslane,oplacone\n"
        "u,c,zwrot,oplacone\nu,d,wyslane,odrzucone\n"
    }
    rule = 'feedback = {column = "status"}'
    for column in ("status", "payment_status"):
        with pytest.raises(AgheError, match=f'"{column}" that may or may not be likes') as refusal:
            build(LOG + rule, files)
        rule = str(refusal.value).partition("as in ")[2]
    assert marks(build(LOG + rule, files)[0]) == "++.."
    assert marks(build(LOG + rule.replace('seen = ["odrzucone"]', 'disliked = ["odrzucone"]'), files)[0]) == "++.-"


@pytest.mark.parametrize(
    "rule", ['{also = [{column = "b", seen = "x"}]}', '{column = "a", seen = "x", also = [{seen = "x"}]}']
)
def test_further_columns_need_a_first_and_a_name(rule):
    with pytest.raises(AgheError, match='"also"'):
        build(f"{LOG}feedback = {rule}", {"log.csv": "user,item,a,b\nu,i,x,x\n"})


def test_repeated_rows_are_repeated_visits():
    files = {"log.csv": "user,item\nu,a\nu,b\nu,a\nv,a\nu,a\n"}
    graph, notes = build(LOG, files)
    assert pairs(graph, "did") == [("u", "a"), ("u", "b"), ("v", "a")]
    assert graph.edges["did"].weight.tolist() == [3, 1, 1] and "as repeated visits: 2" in notes
    assert build(LOG + 'repeats = "merge"', files)[0].edges["did"].weight is None


def test_what_describes_an_item_is_no_feedback():
    rows = [f"{user},{item}\n" for user in "uvw" for item in ("a,Acme,1.5,Cancelled", "b,Bolt,4.5,Running")]
    assert marks(build(LOG, {"log.csv": "user,item,brand,rating,status\n" + "".join(rows)})[0]) == "++++++"


def test_a_flat_logs_ratings_do_not_judge_its_brands():
    brands = '[edges.made_by]\ntable = "log"\nsource = {type = "item", column = "item"}\ntarget = {type = "brand", column = "brand"}'
    rows = "user,item,brand,rating\nu,a,Acme,1\nv,a,Acme,2\nu,b,Bolt,5\nv,b,Bolt,1\n"
    graph, _ = build(LOG + brands, {"log.csv": rows})
    assert (marks(graph), marks(graph, "made_by")) == ("--+-", "++")
    assert graph.edges["made_by"].weight is None


def test_a_labels_column_is_no_feedback():
    reviews = '[nodes.review]\ntable = "log"\nlabel = "rating"'
    assert marks(log_of("rating", "1 5", reviews)[0]) == "++"
