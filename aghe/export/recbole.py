"""RecBole's atomic files, with our split kept. Tokens are row numbers, since RecBole's parser would mangle many ids."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.build.content import vector_lists
from aghe.export.csv import write_csv
from aghe.export.dataset import Dataset, spans
from aghe.export.interactions import PARTS, in_pieces, interactions, write_plain, write_predictions

CONFIG = """\
# From this file's folder: run_recbole(model="BPR", dataset="{name}", config_file_list=["{name}.yaml"])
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


def write(dataset: Dataset, folder: Path) -> None:
    assert dataset.benchmark
    target, graph = dataset.benchmark.target, dataset.benchmark.training
    # RecBole swaps in its own copy of a data set with this name.
    name = "aghe-ml-100k" if dataset.name == "ml-100k" else dataset.name
    (own := folder / name).mkdir()
    (folder / f"{name}.yaml").write_text(CONFIG.format(name=name), encoding="utf-8")
    for part in PARTS:
        header = ["user_id:token", "item_id:token", "rating:float", "timestamp:float"]
        write_plain(header, in_pieces(interactions(dataset, part)), own / f"{name}.{part}.inter")
    for role, node_type in (("user", target.users), ("item", target.items)):
        nodes, vectors = graph.nodes[node_type], dataset.vectors(node_type)["embedding"]
        rows = np.arange(len(nodes))
        write_csv(
            [pa.table({f"{role}_id": rows, "id": nodes.ids, "name": nodes.names})],
            own / f"{role}_ids.csv",
            guarded=False,
        )
        pieces = ([rows[span], _spaced(vectors[span])] for span in spans(len(rows)))
        write_plain([f"{role[0]}id:token", f"{role}_emb:float_seq"], pieces, own / f"{name}.{role}emb")

    items = np.arange(len(graph.nodes[target.items]))
    write_plain(["item_id:token"], in_pieces([items]), own / f"{name}.item")
    write_plain(["item_id:token", "entity_id:token"], [[items, _entities(target.items, items)]], own / f"{name}.link")
    triples = (
        [
            _entities(edges.source_type, edges.source[span]),
            pa.repeat(relation, len(edges.source[span])),
            _entities(edges.target_type, edges.target[span]),
        ]
        for relation, edges in graph.edges.items()
        if relation not in target.siblings(graph.schema)
        for span in spans(len(edges))
    )
    write_plain(["head_id:token", "relation_id:token", "tail_id:token"], triples, own / f"{name}.kg")
    write_predictions(dataset, folder)


def _spaced(vectors: np.ndarray) -> pa.Array:
    return pc.binary_join(vector_lists(np.ascontiguousarray(vectors)).cast(pa.list_(pa.string())), " ")


def _entities(node_type: str, rows: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(node_type, pa.array(rows).cast(pa.string()), "_")
