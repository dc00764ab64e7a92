"""Every stage on the CPU and on another device, with no download: python benchmarks/parity.py [cuda|mps|cpu]

The backbones have the default ones' shapes and random weights. Exits with status 1 if the two runs disagree.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import timed
from random_backbones import image_backbone, text_backbone

from aghe import Project, Runtime
from aghe.compute import runtime
from aghe.compute.linalg import unit_rows
from aghe.demo import write_catalogue

SIZE = {"hidden_size": 384, "num_hidden_layers": 12, "num_attention_heads": 6, "intermediate_size": 1536}
MIN_CORRELATION, MAX_F1_GAP = 0.98, 0.05


def run(device: str, precision: str) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    os.environ["AGHE_CACHE"] = f"cache-{precision}"
    settings = models | {"text.precision": precision, "image.precision": precision, "sehgnn.precision": precision}
    project = Project.build(recipe, workspace=precision, settings=settings, runtime=Runtime(device))
    seconds, _ = timed(
        lambda: project.run(classifier=["svm", "xgboost", "sehgnn"], cv="1x3", format=["parquet", "pyg"])
    )
    print(f"{device}, precision {precision}: all stages in {seconds:.1f} s", flush=True)
    scores = {row["classifier"]: row["micro_f1"] for row in project.info()["results"] if row["task"] == "classify"}
    vectors = {
        name: np.array(project.embed(name)["concert"]) for name in ("features", "agg", "metapath", "sehgnn", "full")
    }
    other = {
        "image.encoder": "pixels",
        "text.encoder": "tfidf",
        "nodes.concert.subgraph": {"relations": ["features"], "hops": 2},
    }
    return vectors | {"small autoencoders": np.array(project.embed("features", settings=other)["concert"])}, scores


def likeness(vectors: np.ndarray) -> np.ndarray:
    """Axes may turn from one run to the next, so the cosines between nodes are what is compared."""
    return (unit_rows(vectors) @ unit_rows(vectors).T)[np.triu_indices(len(vectors), 1)]


runtime.GPU_WORK = 0  # So that even this small catalogue takes every GPU path.
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    recipe = write_catalogue(Path("catalogue"), concerts=300)
    models = {
        "text.encoder": text_backbone(Path("text"), 128, **SIZE),
        "image.encoder": image_backbone(Path("image"), **SIZE),
    }
    vectors, scores = run(sys.argv[1] if sys.argv[1:] else "cuda", "auto")
    expected, expected_scores = run("cpu", "float32")

correlations = {name: np.corrcoef(likeness(vectors[name]), likeness(expected[name]))[0, 1] for name in vectors}
for name, correlation in correlations.items():
    print(f"{name}: the cosines correlate at {correlation:.4f}")
for name in scores:
    print(f"{name}: Micro-F1 {scores[name]:.3f} against {expected_scores[name]:.3f}")
sys.exit(
    min(correlations.values()) < MIN_CORRELATION
    or any(abs(scores[n] - expected_scores[n]) > MAX_F1_GAP for n in scores)
)
