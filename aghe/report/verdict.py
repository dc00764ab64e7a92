"""The report's first screen: whether the vectors are good, what the data lacks most, and what to do next."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from aghe.evaluate.titles import title_of
from aghe.report.trials import Row, Trial, by_trial

Info = Mapping[str, Any]  # What `Project.info` returns.
Tone = Literal["good", "unclear", "bad"]

WORDS: dict[Tone, str] = {"good": "Better than", "unclear": "No clear gain over", "bad": "Worse than"}
# Kaufman and Rousseeuw find no substantial structure below this silhouette.
WEAK_SILHOUETTE = 0.25
# An adjusted Rand index is 0 for clusters drawn at random.
WEAK_ARI = 0.1


@dataclass(frozen=True)
class Finding:
    """One task's score beside its baseline. `task` names the report's section."""

    task: str
    tone: Tone
    headline: str
    detail: str


@dataclass(frozen=True)
class NextStep:
    reason: str
    command: str


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding]
    worst_gap: str | None
    next_step: NextStep


def judge(info: Info, recommends: bool) -> Verdict:
    """The verdict on a workspace's `info`. `recommends` says whether its recipe names links to recommend."""
    trials = by_trial(info)
    findings = []
    for task, finding_of in (("link", _link_finding), ("classify", _label_finding), ("cluster", _cluster_finding)):
        own = [trial for trial in trials if trial.task == task]
        # The first, and not the best: the best of many splits would flatter.
        if own:
            findings.append(finding_of(own[0]))
    worst = max(_gaps(info), default=None)
    reason, arguments = _next_step(info, trials, recommends)
    command = f"aghe {arguments} -w {shlex.quote(info['workspace'])}"
    return Verdict(findings, worst[1] if worst else None, NextStep(reason, command))


def _link_finding(trial: Trial) -> Finding:
    ours = next(row for row in trial.results if row["model"] == "aghe")
    baselines = [row for row in trial.results if not row["model"].startswith("aghe")]
    strongest = max(baselines, key=lambda row: row["ndcg"])
    tests = [row for row in trial.comparisons if (row["a"], row["b"]) == ("aghe", strongest["model"])]
    tone = _tone_of(tests[0]) if tests else "unclear"
    detail = (
        f"NDCG@{ours['k']} {ours['ndcg']:.3f} against {strongest['ndcg']:.3f}, for {ours['users']:,} users "
        f"({trial.heading}). The lists cover {ours['coverage']:.0%} of the catalogue."
    )
    return Finding("link", tone, f"{WORDS[tone]} {strongest['model']}, the strongest baseline", detail)


def _tone_of(test: Row) -> Tone:
    if not test["significant"]:
        return "unclear"
    return "good" if test["difference"] > 0 else "bad"


def _label_finding(trial: Trial) -> Finding:
    best = trial.best
    majority = max(row["micro_f1"] for row in trial.baselines)
    low, high = best["micro_f1_interval"] or (0, 1)
    tone: Tone = "unclear"
    if low > majority:
        tone = "good"
    elif high < majority:
        tone = "bad"
    detail = f"Micro-F1 {best['micro_f1']:.1%} against {majority:.1%}, by {title_of(best)} ({trial.heading})."
    return Finding("classify", tone, f"{WORDS[tone]} guessing the commonest label", detail)


def _cluster_finding(trial: Trial) -> Finding:
    row = trial.results[0]
    clusters = f"{row['count']} clusters of {row['node_type']} nodes"
    if row["ari"] is not None:
        detail = f"{clusters} match the labels with an ARI of {row['ari']:.2f}. Chance gives 0, and a full match 1."
        if row["ari"] >= WEAK_ARI:
            return Finding("cluster", "good", "Closer to the labels than chance", detail)
        return Finding("cluster", "unclear", "Little to do with the labels", detail)
    silhouette = row["silhouette"] or 0
    detail = f"{clusters} have a silhouette of {silhouette:.2f}. Arbitrary groups give 0, and wholly separate ones 1."
    if silhouette >= WEAK_SILHOUETTE:
        return Finding("cluster", "good", "Distinct groups", detail)
    return Finding("cluster", "unclear", "Groups that shade into each other", detail)


def _gaps(info: Info) -> Iterator[tuple[float, str]]:
    """Each thing that nodes lack: the share that lacks it, and a sentence."""
    for node_type, total in info["nodes"].items():
        lacking = {part: total - filled for part, filled in info["content"][node_type].items()}
        if info["edges"]:
            lacking["link of any kind"] = info["isolated"][node_type]
        for part, count in lacking.items():
            if count:
                yield count / total, f"{count:,} of {total:,} {node_type} nodes ({count / total:.1%}) have no {part}."


def _next_step(info: Info, trials: Sequence[Trial], recommends: bool) -> tuple[str, str]:
    """Why, and the command's arguments."""
    scored = {trial.task for trial in trials}
    if not info["composition"]:
        return "There are no vectors yet.", "embed"
    if recommends and "link" not in scored:
        return "See whether the recommendations beat simple baselines.", "evaluate --task link"
    if info["labels"] and "classify" not in scored:
        return "See how well the vectors predict the labels.", "evaluate"
    if not scored:
        return "See which groups the vectors form.", "evaluate --task cluster"
    if recommends:
        return "Write a list for every user, and read a few.", "recommend --all --out recommendations.csv"
    if info["labels"] and not any(trial.ablations for trial in trials):
        return "See which content and links the score rests on.", "evaluate --ablate"
    return "Take the vectors into your own tools.", "export"
