"""One HGB IMDB seed with the recipe's settings, against the paper's configuration in the same code."""

import tempfile

from common import DATA, compare, peak_gb, timed

from aghe import Project

PAPER = {
    "vectors.dim": 8192,
    "sehgnn": {"features": 8192, "memory_gb": 8, "width": 512, "hops": 4, "label_hops": 4, "with_full": False}
    | {"projection_layers": 2, "head_layers": 4, "input_dropout": 0.1, "path_dropout": 0.0, "smoothing": 0.0}
    | {"learning_rate": 0.001, "weight_decay": 0.0, "batch": 10_000, "epochs": 200},
}


def one_seed(settings: dict) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        project = Project.build(
            "hgb-imdb", data=DATA / "hgb", workspace=folder, settings=settings | {"evaluate.given_seeds": [1]}
        )
        # Encoding is not training, so it is done first.
        project.embed("full" if not settings else "features")
        seconds, report = timed(lambda: project.evaluate(classifier="sehgnn", split="given"))
    return seconds, 100 * report["results"][0]["micro_f1"]


seconds, f1 = one_seed({})
print(f"aghe's peak: {peak_gb():.2f} GB", flush=True)
peer_seconds, peer_f1 = one_seed(PAPER)
compare(
    "SeHGNN",
    seconds,
    "the paper's configuration",
    peer_seconds,
    f"Micro-F1 {f1:.2f} against {peer_f1:.2f}; peak {peak_gb():.1f} GB",
)
