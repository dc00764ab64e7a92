"""Each node's own small graph, through a graph autoencoder (Kipf and Welling 2016).

The members' names are not used, so the vector describes shape. Their inputs are degrees and the probabilities that
a random walk has returned: message passing alone cannot tell two triangles from a hexagon.
"""

import numpy as np
import pyarrow as pa
import torch
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GAE, GraphSAGE, global_max_pool, global_mean_pool

from aghe.compute.training import seeded
from aghe.encode.encoder import Encoder
from aghe.encode.training import in_batches, restore, train
from aghe.io.state import State
from aghe.recipe.settings import SubgraphSettings

RETURN_STEPS = 8
INPUTS = RETURN_STEPS + 1  # The degree, the subgraph's size, and the returns after 2 to RETURN_STEPS steps.
HIDDEN = 32


class _Network(nn.Module):
    """Gives each member a code, from which it rebuilds the links and the inputs."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.links = GAE(GraphSAGE(INPUTS, HIDDEN, num_layers=2, out_channels=dim // 2))
        self.inputs = nn.Linear(dim // 2, INPUTS)

    def loss(self, batch: Batch) -> torch.Tensor:
        codes = self.links.encode(batch.x, batch.edge_index)
        link_loss = self.links.recon_loss(codes, batch.edge_index, _random_pairs(batch))
        return link_loss + nn.functional.mse_loss(self.inputs(codes), batch.x)

    def forward(self, batch: Batch) -> torch.Tensor:
        """(subgraphs, dim): the mean and the maximum of the members' codes."""
        codes = self.links.encode(batch.x, batch.edge_index)
        return torch.cat([global_mean_pool(codes, batch.batch), global_max_pool(codes, batch.batch)], dim=1)


class SubgraphEncoder(Encoder[SubgraphSettings, list[Data]]):
    def read(self, rows: pa.Table) -> list[Data]:
        graphs = []
        with self.runtime.progress("Reading subgraphs", len(rows), "subgraphs") as bar:
            for source, target in zip(rows["source"], rows["target"], strict=True):
                graphs.append(_subgraph(source.as_py(), target.as_py(), self.settings.max_nodes))
                bar.update()
        return graphs

    def fit(self, inputs: list[Data]) -> State:
        device = self.runtime.torch_device()
        members = torch.cat([graph.x for graph in inputs])
        state = {"mean": members.mean(0).numpy(), "spread": members.std(0, correction=0).clamp(min=1e-3).numpy()}
        with seeded(self.seed):
            network = _Network(self.settings.dim).to(device)

            def loss(rows: torch.Tensor) -> torch.Tensor:
                return network.loss(_batch([inputs[row] for row in rows.tolist()], state, device))

            return state | train(network, loss, len(inputs), self.runtime, steps=200, batch=32, rate=5e-3)

    def transform(self, state: State, inputs: list[Data]) -> np.ndarray:
        device = self.runtime.torch_device()
        network = restore(lambda: _Network(self.settings.dim), state, device)
        return in_batches(lambda rows: network(_batch(inputs[rows], state, device)), len(inputs), 256)


def _subgraph(source: list[str], target: list[str], max_nodes: int) -> Data:
    """An undirected graph of the best-connected `max_nodes` members."""
    _, ends, mentions = np.unique([*source, *target], return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-mentions, kind="stable"))
    ends = ranks[ends].reshape(2, -1)
    ends = ends[:, (ends < max_nodes).all(axis=0)]

    size = min(len(mentions), max_nodes)
    adjacency = np.zeros((size, size), np.float32)
    adjacency[ends[0], ends[1]] = 1
    adjacency[ends[1], ends[0]] = 1
    # The loss needs an edge, so a graph with none gets a loop.
    edges = np.stack(adjacency.nonzero()) if adjacency.any() else np.zeros((2, 1), np.int64)
    inputs = _member_inputs(adjacency, whole_size=len(mentions))
    return Data(x=torch.tensor(inputs, dtype=torch.float32), edge_index=torch.from_numpy(edges))


def _member_inputs(adjacency: np.ndarray, whole_size: int) -> np.ndarray:
    """(members, INPUTS)."""
    degrees = adjacency.sum(axis=1)
    columns = [np.log1p(degrees), np.full(len(adjacency), np.log(whole_size))]
    step = adjacency / np.maximum(degrees, 1)[:, None]
    walk = step
    for _ in range(RETURN_STEPS - 1):
        walk = walk @ step
        columns.append(walk.diagonal())
    return np.column_stack(columns)


def _batch(graphs: list[Data], state: State, device: torch.device) -> Batch:
    batch = Batch.from_data_list(graphs)
    batch.x = (batch.x - torch.tensor(state["mean"])) / torch.tensor(state["spread"])
    return batch.to(device)


def _random_pairs(batch: Batch) -> torch.Tensor:
    """(2, edges): each edge's source, with a random member of the same subgraph."""
    sources = batch.edge_index[0]
    subgraphs = batch.batch[sources]
    sizes = batch.ptr.diff()[subgraphs]
    offsets = (torch.rand(len(sources)).to(sources.device) * sizes).long()
    return torch.stack([sources, batch.ptr[subgraphs] + offsets])
