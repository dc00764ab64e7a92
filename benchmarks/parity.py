"""Check every stage on a GPU against the CPU, and time it beside plain transformers and PyG. Nothing is downloaded.

    python benchmarks/parity.py [cuda|mps|cpu]

The backbones have the default ones' shapes and random weights. Exits with status 1 if any check fails.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import torch
import transformers
import walks
from common import Run, apart, compare, timed
from PIL import Image
from random_backbones import LETTERS, image_backbone, text_backbone

from aghe import Project, Runtime
from aghe.compute.linalg import unit_rows
from aghe.demo import write_catalogue
from aghe.encode.encoder import make_encoder
from aghe.recipe.load import validate

SIZE = {"hidden_size": 384, "num_hidden_layers": 12, "num_attention_heads": 6, "intermediate_size": 1536}
COMPOSITIONS = ("features", "agg", "metapath", "sehgnn", "full", "retrieval")
SMALL_AUTOENCODERS = {
    "image.encoder": "pixels",
    "text.encoder": "tfidf",
    "nodes.concert.subgraph": {"relations": ["features"], "hops": 2},
}
POSTER = (140, 210)  # The size that aghe scales a poster to, so both sides do the same arithmetic.
PEER_BATCH = 32

MIN_CORRELATION = 0.98
MIN_COSINE = 0.99
MAX_SCORE_GAP = 0.05


@dataclass(frozen=True)
class Check:
    text: str
    passed: bool


@dataclass(frozen=True)
class Outcome:
    """What one device made of the catalogue."""

    vectors: dict[str, np.ndarray]
    scores: dict[str, float]


def run_stages(recipe: Path, models: dict[str, str], device: str, precision: str) -> Outcome:
    os.environ["AGHE_CACHE"] = f"cache-{precision}"
    settings = models | {f"{part}.precision": precision for part in ("text", "image", "sehgnn", "retrieval")}
    project = Project.build(recipe, workspace=precision, settings=settings, runtime=Runtime(device))
    classifiers = ["svm", "xgboost", "sehgnn"]
    with mock.patch("aghe.compute.runtime.GPU_WORK", 0):  # So that even this small catalogue takes every GPU path.
        seconds, _ = timed(lambda: project.run(classifier=classifiers, cv="1x3", format=["parquet", "pyg"]))
        results = [row for row in project.info()["results"] if row["task"] == "classify"]
        scores = {f"Micro-F1 of {row['classifier']}": row["micro_f1"] for row in results}
        scores["Mean score of similar --all"] = project.similar(type="concert")["score"].mean()
        links = {row["model"]: row["ndcg"] for row in project.evaluate(task="link")["results"]}
        scores["NDCG of the recommender"] = links["aghe"]
        vectors = {name: np.array(project.embed(name)["concert"]) for name in COMPOSITIONS}
        vectors["small autoencoders"] = np.array(project.embed("features", settings=SMALL_AUTOENCODERS)["concert"])
    print(f"All stages on {device}, precision {precision}: {seconds:.1f} s", flush=True)
    return Outcome(vectors, scores)


def check_stages(models: dict[str, str], device: str) -> Iterator[Check]:
    recipe = write_catalogue(Path("catalogue"), concerts=1000)
    found = run_stages(recipe, models, device, "auto")
    expected = run_stages(recipe, models, "cpu", "float32")
    for name, vectors in found.vectors.items():
        correlation = np.corrcoef(cosines(vectors), cosines(expected.vectors[name]))[0, 1]
        yield Check(f"{name}: cosines correlate with the CPU's at {correlation:.4f}", correlation >= MIN_CORRELATION)
    for name, score in found.scores.items():
        on_cpu = expected.scores[name]
        yield Check(f"{name}: {score:.3f} against the CPU's {on_cpu:.3f}", abs(score - on_cpu) <= MAX_SCORE_GAP)


def cosines(vectors: np.ndarray) -> np.ndarray:
    """Between all pairs of rows. These are compared, since axes may turn from one run to the next."""
    directions = unit_rows(vectors)
    return (directions @ directions.T)[np.triu_indices(len(vectors), 1)]


def random_inputs(modality: str, count: int) -> list[str]:
    """Texts of 20 to 120 tokens, or the paths of posters."""
    rng = np.random.default_rng(0)
    if modality == "text":
        return ["".join(rng.choice(list(LETTERS + " " * 6), rng.integers(20, 120))) for _ in range(count)]
    paths = [f"poster-{number}.jpg" for number in range(count)]
    for path in paths:
        Image.fromarray(rng.integers(256, size=(9, 6, 3), dtype=np.uint8)).resize(POSTER).save(path)
    return paths


def with_aghe(modality: str, model: str, inputs: list[str], device: str) -> np.ndarray:
    recipe = validate({"name": "parity", "graph": {}, modality: {"encoder": model}})
    files = [[name] for name in inputs]
    rows = pa.table({"text": inputs} if modality == "text" else {"digest": files, "path": files})
    runtime = Runtime(device)
    os.environ["AGHE_CACHE"] = tempfile.mkdtemp(dir=".")
    with runtime.in_force():
        return make_encoder(modality, recipe, runtime).read(rows)


@torch.inference_mode()
def with_transformers(modality: str, network: torch.nn.Module, processor, inputs: list[str]) -> np.ndarray:
    """The loop of a model card."""
    vectors = []
    for start in range(0, len(inputs), PEER_BATCH):
        batch = inputs[start : start + PEER_BATCH]
        if modality == "text":
            tokens = processor(batch, padding=True, return_tensors="pt").to(network.device)
            sums = (network(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1)
            vectors.append(sums.cpu())
        else:
            pixels = processor([Image.open(path) for path in batch], do_resize=False, return_tensors="pt")
            vectors.append(network(**pixels.to(network.device)).pooler_output.cpu())
    return unit_rows(torch.cat(vectors).numpy())


def check_backbone(modality: str, model: str, device: str, count: int) -> Check:
    """Both sides have loaded the model, and run it once, before they are timed."""
    inputs = random_inputs(modality, count)
    network = transformers.AutoModel.from_pretrained(model).to(device)
    auto_class = transformers.AutoTokenizer if modality == "text" else transformers.AutoImageProcessor
    processor = auto_class.from_pretrained(model)
    with_aghe(modality, model, inputs[:2], device)
    with_transformers(modality, network, processor, inputs[:2])

    seconds, found = timed(lambda: with_aghe(modality, model, inputs, device))
    peer_seconds, expected = timed(lambda: with_transformers(modality, network, processor, inputs))
    compare(f"Encoding {count:,} {modality}s", Run(seconds), {"transformers": Run(peer_seconds)})
    worst = (found * expected).sum(axis=1).min()
    return Check(f"{modality} backbone: the least cosine with transformers is {worst:.4f}", worst >= MIN_COSINE)


def check_walks(device: str) -> Iterator[Check]:
    """On a million nodes. PyG runs on CUDA where there is any."""
    peers = {"PyG": apart(walks.pyg, True)}
    on_cpu = apart(walks.ours, True, "numba")
    compare("MetaPath2Vec on a million nodes", on_cpu, peers)
    if device == "cuda":
        in_triton = apart(walks.ours, True, "triton")
        compare("The same, in Triton", in_triton, peers)
        text = f"Micro-F1 of Triton's walks: {in_triton.score:.3f} against the CPU's {on_cpu.score:.3f}"
        yield Check(text, abs(in_triton.score - on_cpu.score) <= MAX_SCORE_GAP)


def main(device: str) -> bool:
    """Whether every check passes on `device`."""
    transformers.logging.disable_progress_bar()
    text = text_backbone(Path("text"), 128, **SIZE)
    image = image_backbone(Path("image"), **SIZE)
    count = 100 if device == "cpu" else 5000
    checks = [
        *check_stages({"text.encoder": text, "image.encoder": image}, device),
        check_backbone("text", text, device, count),
        check_backbone("image", image, device, count),
        *check_walks(device),
    ]
    for check in checks:
        print("ok    " if check.passed else "FAILED", check.text)
    return all(check.passed for check in checks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("device", nargs="?", default="cuda", choices=["cuda", "mps", "cpu"])
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        total_seconds, passed = timed(lambda: main(parser.parse_args().device))
    print(f"{total_seconds:.0f} s in all")
    sys.exit(not passed)
