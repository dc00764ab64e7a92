"""RecBole's atomic files, with our split kept. Tokens are row numbers, since RecBole's parser would mangle many ids."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.build.content import vector_lists
from aghe.export.csv import write_csv
from aghe.export.dataset import Benchmark, Dataset, spans
from aghe.export.formats import Format
from aghe.export.interactions import PARTS, Piece, in_pieces, interactions, write_config, write_plain, write_predictions

CONFIG = """\
# From the export's folder: run_recbole(model="BPR", dataset="{name}", config_file_list=["{name}/recbole.yaml"])
data_path: ./
benchmark_filename: [train, valid, test]
load_col:
  inter: [user_id, item_id, rating, timestamp]
  item: [item_id]
  itememb: [iid, item_emb]
  useremb: [uid, user_emb]
  kg: [head_id, relation_id, tail_id]
  link: [item_id, entity_id]
additional_feat_suffix: [itememb, useremb]
alias_of_item_id: [iid]
alias_of_user_id: [uid]
preload_weight:
  iid: item_emb
  uid: user_emb
"""
LOADING = """\
from recbole.quick_start import run_recbole
run_recbole(model="BPR", dataset=name, config_file_list=[f"{name}/recbole.yaml"])"""
INTER_HEADER = ["user_id:token", "item_id:token", "rating:float", "timestamp:float"]


def write(dataset: Dataset, folder: Path) -> None:
    assert dataset.benchmark
    # RecBole swaps in its own copy of a data set with this name.
    name = "aghe-ml-100k" if dataset.name == "ml-100k" else dataset.name
    data = folder / name
    data.mkdir()
    write_config(CONFIG.format(name=name), "recbole", data)
    for part in PARTS:
        write_plain(INTER_HEADER, in_pieces(interactions(dataset, part)), data / f"{name}.{part}.inter")
    _write_nodes(dataset, "user", dataset.benchmark.target.users, data)
    _write_nodes(dataset, "item", dataset.benchmark.target.items, data)
    _write_knowledge_graph(dataset.benchmark, data)
    write_predictions(dataset, folder)


FORMAT = Format(write, LOADING, remark="Tokens are row numbers; user_ids.csv and item_ids.csv give the ids.")


def _write_nodes(dataset: Dataset, role: str, node_type: str, data: Path) -> None:
    """The ids and vectors of the users or of the items, as `role` says."""
    nodes = dataset.graph.nodes[node_type]
    tokens = np.arange(len(nodes))
    ids = pa.table({f"{role}_id": tokens, "id": nodes.ids, "name": nodes.names})
    write_csv([ids], data / f"{role}_ids.csv")

    vectors = dataset.vectors(node_type)["embedding"]
    pieces = ([tokens[span], _spaced(vectors[span])] for span in spans(len(nodes)))
    write_plain([f"{role[0]}id:token", f"{role}_emb:float_seq"], pieces, data / f"{data.name}.{role}emb")


def _write_knowledge_graph(benchmark: Benchmark, data: Path) -> None:
    item_type = benchmark.target.items
    items = np.arange(len(benchmark.training.nodes[item_type]))
    entities = _entities(item_type, items)
    write_plain(["item_id:token"], in_pieces([items]), data / f"{data.name}.item")
    write_plain(["item_id:token", "entity_id:token"], [[items, entities]], data / f"{data.name}.link")
    write_plain(["head_id:token", "relation_id:token", "tail_id:token"], _triples(benchmark), data / f"{data.name}.kg")


def _triples(benchmark: Benchmark) -> Iterator[Piece]:
    """Head, relation and tail of every training edge that is not between a user and an item."""
    graph = benchmark.training
    between_users_and_items = benchmark.target.siblings(graph.schema)
    for relation, edges in graph.edges.items():
        if relation in between_users_and_items:
            continue
        for span in spans(len(edges)):
            heads = _entities(edges.source_type, edges.source[span])
            tails = _entities(edges.target_type, edges.target[span])
            yield [heads, pa.repeat(relation, len(heads)), tails]


def _spaced(vectors: np.ndarray) -> pa.Array:
    """Each row of `vectors` (rows, width) as numbers with spaces between."""
    lists = vector_lists(np.ascontiguousarray(vectors))
    return pc.binary_join(lists.cast(pa.list_(pa.string())), " ")


def _entities(node_type: str, rows: np.ndarray) -> pa.Array:
    """Tokens such as item_7, since entities of all types share one numbering."""
    return pc.binary_join_element_wise(node_type, pa.array(rows).cast(pa.string()), "_")
