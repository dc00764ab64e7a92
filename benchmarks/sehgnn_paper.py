"""SeHGNN as its paper configures it, on HGB: python benchmarks/sehgnn_paper.py [NAME...] [--seeds 1 2 3 4 5]

The graph, metapaths, label propagation and attention are aghe's. The rest is the paper's, where `aghe evaluate` does
otherwise: raw features at their full width, BatchNorm, normalised logits, and plain Adam on one batch.
"""

import argparse
import copy
import tempfile
import time
from dataclasses import dataclass

import numpy as np
import torch
from common import DATA
from scipy import sparse
from torch import nn

from aghe import Project
from aghe.classify.f1 import F1, f1_scores
from aghe.classify.folds import Fold, GivenSplit
from aghe.classify.sehgnn.inputs import label_paths, with_self_loops
from aghe.classify.sehgnn.network import Dropout, PerPathLinear, TransformerFusion
from aghe.compute.linalg import row_normalised
from aghe.compute.training import mixed_precision
from aghe.graph.graph import Graph, Labels, Nodes

WIDTH = 512
INPUT_DROPOUT = 0.1
DROPOUT = 0.5
LEARNING_RATE = 0.001
EPOCHS = 200
PATIENCE = 30  # The paper gives none. Its code waits 50 or 100 epochs, which takes longer still.
VALIDATION_SHARE = 0.2
ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Configuration:
    """What the paper sets for one data set. `residual` adds a node's own features after the fusion."""

    node_type: str
    hops: int
    label_hops: int
    task_layers: int
    residual: bool = False


CONFIGURATIONS = {
    "hgb-imdb": Configuration("movie", hops=4, label_hops=4, task_layers=4),
    "hgb-acm": Configuration("paper", hops=4, label_hops=3, task_layers=3),
    "hgb-dblp": Configuration("author", hops=2, label_hops=4, task_layers=3, residual=True),
}


class PaperNetwork(nn.Module):
    """`widths` has that of each metapath's tensor, the node's own features first."""

    def __init__(self, widths: list[int], classes: int, configuration: Configuration, seed: int) -> None:
        super().__init__()
        paths = len(widths)
        rng = np.random.default_rng(seed)
        self.embed = nn.ParameterList(torch.empty(size, WIDTH).uniform_(-0.5, 0.5) for size in widths)
        self.input_dropout = Dropout(INPUT_DROPOUT, rng)
        self.project = nn.Sequential()
        for _ in range(2):
            self.project.extend(
                [PerPathLinear(paths, WIDTH), nn.LayerNorm([paths, WIDTH]), nn.PReLU(), Dropout(DROPOUT, rng)]
            )
        self.fusion = TransformerFusion(WIDTH)
        self.join = _linear(paths * WIDTH, WIDTH)
        self.residual = _linear(WIDTH, WIDTH) if configuration.residual else None
        self.head = nn.Sequential()
        for _ in range(configuration.task_layers - 1):
            self.head.extend([_linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH), nn.PReLU(), Dropout(DROPOUT, rng)])
        self.head.append(_linear(WIDTH, classes))

    def forward(self, tensors: list[torch.Tensor]) -> torch.Tensor:
        """The logits, (nodes, classes), before they are normalised."""
        with mixed_precision(torch.device("cpu"), "auto"):
            embedded = [tensor @ weight for tensor, weight in zip(tensors, self.embed, strict=True)]
            paths = self.input_dropout(torch.stack(embedded, dim=1))
            fused, _ = self.fusion(self.project(paths))
            fused = self.join(fused)
            if self.residual:
                fused = fused + self.residual(paths[:, 0])
        return self.head(fused.float())


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight, nn.init.calculate_gain("relu"))
    nn.init.zeros_(layer.bias)
    return layer


def normalised(logits: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """`logits` less each class's mean in `reference`, over its deviation there. Both are (nodes, classes)."""
    return (logits - reference.mean(dim=0)) / (reference.var(dim=0, correction=0) + 1e-5).sqrt()


def raw_features(nodes: Nodes) -> sparse.csr_array:
    """HGB's own features, (nodes, width), or an identity matrix where there are none."""
    if not nodes.content:
        return sparse.eye_array(len(nodes), dtype=np.float32, format="csr")
    values = nodes.content["vectors"].columns["vector"].combine_chunks().flatten().to_numpy()
    return sparse.csr_array(values.reshape(len(nodes), -1))


def feature_tensors(graph: Graph, configuration: Configuration) -> list[np.ndarray]:
    """The nodes' own features, then their mean along each metapath. Each is (nodes, the width at its end)."""
    features = {name: raw_features(nodes) for name, nodes in graph.nodes.items()}
    tensors = [features[configuration.node_type].toarray()]
    for path in graph.schema.paths_from(configuration.node_type, configuration.hops, ending_at=features):
        carried = features[path[-1].end]
        for step in reversed(path):
            carried = row_normalised(graph.adjacency(step)).astype(np.float32) @ carried
        tensors.append(carried.toarray())
    return tensors


def label_tensors(graph: Graph, configuration: Configuration, labels: Labels, train: np.ndarray) -> list[np.ndarray]:
    """The labels of the `train` nodes along each metapath that returns. Each is (nodes, classes)."""
    known = np.zeros((len(labels.values), len(labels.classes)), np.float32)
    known[train] = labels.one_hot(train)
    node_type = configuration.node_type
    metapaths = list(graph.schema.paths_from(node_type, configuration.label_hops, ending_at={node_type}))
    return [path.from_others(known) for path in label_paths(graph, metapaths)]


def batch_of(tensors: list[np.ndarray], rows: np.ndarray) -> list[torch.Tensor]:
    """In the type of the products, so that no epoch casts them again."""
    with mixed_precision(torch.device("cpu"), "auto"):
        dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
    return [torch.from_numpy(tensor[rows]).to(dtype) for tensor in tensors]


def train(network: PaperNetwork, tensors: list[np.ndarray], labels: Labels, fold: Fold) -> int:
    """Leave `network` as it was at the lowest validation loss, and return that epoch."""
    cross_entropy = nn.BCEWithLogitsLoss() if labels.multilabel else nn.CrossEntropyLoss()

    def loss(batch: list[torch.Tensor], rows: np.ndarray) -> torch.Tensor:
        logits = network(batch)
        return cross_entropy(normalised(logits, logits), torch.from_numpy(labels.one_hot(rows)).float())

    train_batch = batch_of(tensors, fold.train)
    validation_batch = batch_of(tensors, fold.validation)
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    best_loss = np.inf
    best_epoch = 0
    for epoch in range(1, EPOCHS + 1):
        network.train()
        optimiser.zero_grad()
        loss(train_batch, fold.train).backward()
        optimiser.step()

        network.eval()
        with torch.no_grad():
            validation_loss = float(loss(validation_batch, fold.validation))
        if validation_loss < best_loss:
            best_loss = validation_loss
            best_epoch = epoch
            best_weights = copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= PATIENCE:
            break
    network.load_state_dict(best_weights)
    return best_epoch


@torch.no_grad()
def predict(network: PaperNetwork, tensors: list[np.ndarray], labels: Labels, fold: Fold) -> np.ndarray:
    """The test nodes' labels. The validation nodes normalise their logits, so that they do not affect one another."""
    batches = np.array_split(fold.test, -(-len(fold.test) // ROWS_AT_ONCE))
    logits = torch.cat([network(batch_of(tensors, rows)) for rows in batches])
    logits = normalised(logits, network(batch_of(tensors, fold.validation))).numpy()
    return logits > 0 if labels.multilabel else logits.argmax(axis=1)


def score(graph: Graph, configuration: Configuration, seed: int) -> tuple[F1, int]:
    """The F1 on the given test nodes, and the epoch that gave it. `seed` also draws the validation nodes."""
    graph = with_self_loops(graph)
    nodes = graph.nodes[configuration.node_type]
    labels = nodes.labels
    (fold,) = GivenSplit((seed,), VALIDATION_SHARE).split(nodes, seed)
    tensors = feature_tensors(graph, configuration) + label_tensors(graph, configuration, labels, fold.train)

    torch.manual_seed(seed)
    network = PaperNetwork([tensor.shape[1] for tensor in tensors], len(labels.classes), configuration, seed)
    epoch = train(network, tensors, labels, fold)
    return f1_scores(labels.values[fold.test], predict(network, tensors, labels, fold), len(labels.classes)), epoch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Default: all of {', '.join(CONFIGURATIONS)}.")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5])
    asked = parser.parse_args()
    if unknown := set(asked.names) - set(CONFIGURATIONS):
        parser.error(f"there is no data set {', '.join(unknown)}")

    for name in asked.names or CONFIGURATIONS:
        with tempfile.TemporaryDirectory() as workspace:
            graph = Project.build(name, data=DATA / "hgb", workspace=workspace).graph
            for seed in asked.seeds:
                start = time.process_time()
                f1, epoch = score(graph, CONFIGURATIONS[name], seed)
                seconds = time.process_time() - start
                figures = f"{100 * f1.micro:.2f} / {100 * f1.macro:.2f} at epoch {epoch}, {seconds:.0f} s of CPU"
                print(f"{name}, seed {seed}: Micro-F1 / Macro-F1 {figures}", flush=True)


if __name__ == "__main__":
    main()
