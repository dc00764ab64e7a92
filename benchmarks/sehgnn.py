"""One HGB IMDB seed with the recipe's settings, against the paper's configuration. Both are in CPU time."""

import time

from common import DATA, Run, apart, compare

SIZES = ["small"]
RECIPE = "hgb-imdb"
SEED = 1


def ours() -> Run:
    from aghe import Project

    project = Project.build(RECIPE, data=DATA / "hgb", settings={"evaluate.given_seeds": [SEED]})
    project.embed("full")  # Encoding is not training, so it is done first.
    start = time.process_time()
    report = project.evaluate(classifier="sehgnn", split="given")
    return Run(time.process_time() - start, f"Micro-F1 {100 * report['results'][0]['micro_f1']:.2f}")


def the_papers() -> Run:
    from sehgnn_paper import CONFIGURATIONS, score

    from aghe import Project

    graph = Project.build(RECIPE, data=DATA / "hgb").graph
    start = time.process_time()
    f1, epoch = score(graph, CONFIGURATIONS[RECIPE], SEED)
    quality = f"Micro-F1 / Macro-F1 {100 * f1.micro:.2f} / {100 * f1.macro:.2f} at epoch {epoch}"
    return Run(time.process_time() - start, quality)


def main(large: bool) -> None:
    compare("SeHGNN on HGB's IMDB", apart(ours), {"the paper's configuration": apart(the_papers)})
