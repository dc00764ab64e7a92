"""Each node's own small graph, through a graph autoencoder (Kipf and Welling 2016).

The members' names are not used, so the vector describes shape. Their inputs are degrees and the probabilities that
a random walk has returned: message passing alone cannot tell two triangles from a hexagon.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GAE, GraphSAGE, global_max_pool, global_mean_pool

from aghe.compute.runtime import Runtime
from aghe.encode.training import in_batches, restore, seeded, train
from aghe.io.state import State
from aghe.recipe.settings import SubgraphSettings

RETURN_STEPS = 8
INPUTS = RETURN_STEPS + 1
HIDDEN = 32


class _Network(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.links = GAE(GraphSAGE(INPUTS, HIDDEN, num_layers=2, out_channels=dim // 2))
        self.inputs = nn.Linear(dim // 2, INPUTS)


@dataclass
class SubgraphEncoder:
    settings: SubgraphSettings
    seed: int
    runtime: Runtime

    def read(self, rows: pa.Table) -> list[Any]:
        graphs = []
        with self.runtime.progress("Reading subgraphs", len(rows), "subgraphs") as bar:
            for source, target in zip(rows["source"], rows["target"], strict=True):
                graphs.append(_describe(source.as_py(), target.as_py(), self.settings.max_nodes))
                bar.update()
        return graphs

    def fit(self, inputs: list[Any]) -> State:
        members, device = torch.cat([graph.x for graph in inputs]), self.runtime.torch_device()
        state = {"mean": members.mean(0).numpy(), "spread": members.std(0, correction=0).clamp(min=1e-3).numpy()}
        with seeded(self.seed):
            network = _Network(self.settings.dim).to(device)

            def loss(rows: torch.Tensor) -> torch.Tensor:
                batch = _batch([inputs[row] for row in rows.tolist()], state, device)
                codes = network.links.encode(batch.x, batch.edge_index)
                # Each edge is set against a random pair from the same subgraph.
                owner = batch.batch[batch.edge_index[0]]
                others = batch.ptr[owner] + (torch.rand(len(owner)).to(device) * batch.ptr.diff()[owner]).long()
                links = network.links.recon_loss(codes, batch.edge_index, torch.stack([batch.edge_index[0], others]))
                return links + nn.functional.mse_loss(network.inputs(codes), batch.x)

            return state | train(network, loss, len(inputs), self.runtime, steps=200, batch=32, rate=5e-3)

    def transform(self, state: State, inputs: list[Any]) -> np.ndarray:
        device = self.runtime.torch_device()
        network = restore(lambda: _Network(self.settings.dim), state, device)

        def pooled(rows: slice) -> torch.Tensor:
            batch = _batch(inputs[rows], state, device)
            codes = network.links.encode(batch.x, batch.edge_index)
            return torch.cat([global_mean_pool(codes, batch.batch), global_max_pool(codes, batch.batch)], dim=1)

        return in_batches(pooled, len(inputs), 256)


def _describe(source: list[Any], target: list[Any], max_nodes: int) -> Any:
    """An undirected graph of the best-connected `max_nodes` members."""
    _, ends, mentions = np.unique([*source, *target], return_inverse=True, return_counts=True)
    ends = np.argsort(np.argsort(-mentions, kind="stable"))[ends].reshape(2, -1)
    ends, size = ends[:, (ends < max_nodes).all(axis=0)], min(len(mentions), max_nodes)
    links = np.zeros((size, size), np.float32)
    links[ends[0], ends[1]] = links[ends[1], ends[0]] = 1
    degrees = links.sum(axis=1)
    step = walk = links / np.maximum(degrees, 1)[:, None]
    columns = [np.log1p(degrees), np.full(size, np.log(len(mentions)))]
    for _ in range(RETURN_STEPS - 1):
        walk = walk @ step
        columns.append(walk.diagonal())
    edges = np.stack(links.nonzero()) if links.any() else np.zeros((2, 1), np.int64)
    return Data(x=torch.tensor(np.column_stack(columns), dtype=torch.float32), edge_index=torch.from_numpy(edges))


def _batch(graphs: list[Any], state: State, device: torch.device) -> Any:
    batch = Batch.from_data_list(graphs)
    batch.x = (batch.x - torch.tensor(state["mean"])) / torch.tensor(state["spread"])
    return batch.to(device)
