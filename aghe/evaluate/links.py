"""`evaluate --task link`. Each split embeds again, so no vector has seen a link that it is asked about."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from aghe.compose.embedded import EmbeddedGraph
from aghe.errors import AgheError
from aghe.evaluate.statistics import Sample, paired_tests
from aghe.io.result import Stage
from aghe.recommend.baselines import Exam
from aghe.recommend.links import Target
from aghe.recommend.metrics import METRICS
from aghe.recommend.splits import LinkSplit
from aghe.recommend.training import BLEND, held_out, training_for
from aghe.results import Scores

LINK_SCORES = Stage("link-scores")

log = logging.getLogger(__name__)


def evaluate_links(source: EmbeddedGraph, target: Target, split: LinkSplit, k: int) -> Scores:
    rest, held = held_out(source, target, split)
    if target.main not in rest.graph.edges:
        raise AgheError(f"The split {split} leaves no {target.main} link to train on.")
    training, totals = training_for(rest, target, split)
    if totals:
        log.info("Left out, as they may sum up the held-out links (see recommend.totals): %s", ", ".join(totals))

    def compute(_: Path) -> dict[str, Any]:
        exam = Exam(training.links, held, target.users == target.items)
        if not len(users := exam.users(source.recipe.recommend.evaluated_users, split.seed)):
            raise AgheError(f"Under the split {split}, no {target.users} has both earlier and held-out links.")
        candidates = training.links.shape[1] if held.candidates is None else int(held.candidates.sum())
        about = {"task": "link", "relation": target.main, "protocol": str(split), "seed": split.seed, "k": k}
        facts = {"users": len(users), "candidates": candidates, "left_out": totals, "ease": training.tuning["ease"]}
        measured = {name: exam.measure(ranker, users, k) for name, ranker in training.rankers(held.candidates)}
        rows = [
            about
            | {"model": name}
            | dict(zip(METRICS, values.mean(axis=0).tolist(), strict=True))
            | {"coverage": shown / candidates}
            | facts
            for name, (values, shown) in measured.items()
        ]
        others = [name for name in measured if name != BLEND]
        tests = paired_tests([Sample(measured[BLEND][0][:, 0] - measured[name][0][:, 0]) for name in others])
        return {
            "results": rows,
            "comparisons": [about | {"a": BLEND, "b": name} | test for name, test in zip(others, tests, strict=True)],
        }

    result = source.cached(LINK_SCORES, [training.inputs(), source.outline.structure, asdict(split), k], compute)
    return Scores(results=result.info["results"], comparisons=result.info["comparisons"])
