"""One HGB IMDB seed with the recipe's settings, against the paper's configuration in the same code."""

from common import DATA, Run, apart, compare, timed

SIZES = ["small"]
PAPER = {
    "vectors.dim": 8192,
    "sehgnn": {
        "features": 8192,
        "memory_gb": 8,
        "width": 512,
        "hops": 4,
        "label_hops": 4,
        "with_full": False,
        "projection_layers": 2,
        "head_layers": 4,
        "input_dropout": 0.1,
        "path_dropout": 0.0,
        "smoothing": 0.0,
        "learning_rate": 0.001,
        "weight_decay": 0.0,
        "batch": 10_000,
        "epochs": 200,
    },
}


def one_seed(settings: dict) -> Run:
    from aghe import Project

    project = Project.build("hgb-imdb", data=DATA / "hgb", settings=settings | {"evaluate.given_seeds": [1]})
    project.embed("features" if settings else "full")  # Encoding is not training, so it is done first.
    seconds, report = timed(lambda: project.evaluate(classifier="sehgnn", split="given"))
    return Run(seconds, f"Micro-F1 {100 * report['results'][0]['micro_f1']:.2f}")


def main(large: bool) -> None:
    compare("SeHGNN on HGB's IMDB", apart(one_seed, {}), {"the paper's configuration": apart(one_seed, PAPER)})
