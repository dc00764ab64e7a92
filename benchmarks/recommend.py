"""The vectors alone and `recommend`, on four published splits and a shop's log, all with the default settings.

    python benchmarks/recommend.py [SET...] [--part test|validation] [--date 2011-11-24] [--nights N]

Only `train` is fitted on. Where a set's validation item precedes the test item, it is passed as part of the history.
"""

import argparse
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import DATA, timed

from aghe import Project

PUBLISHED = {"gowalla": 20, "baby": 20, "beauty": 10, "ml-1m": 10}  # The k that papers report.
FORTNIGHT = pd.Timedelta(days=14)


@dataclass(frozen=True)
class Problem:
    """`answers` has the columns source and target. So has `histories`, where the training links are not the history."""

    recipe: dict[str, Any]
    frames: dict[str, pd.DataFrame]
    answers: pd.DataFrame
    k: int
    histories: pd.DataFrame | None = None
    settings: dict[str, Any] = field(default_factory=dict)


def edge(table: str, source: tuple[str, str], target: tuple[str, str], **more: str) -> dict[str, Any]:
    """Each end is a node type and a column."""
    ends = {"source": source, "target": target}
    return {"table": table, **{end: {"type": name, "column": column} for end, (name, column) in ends.items()}, **more}


def pairs(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.rename(columns={"user": "source", "item": "target"}).astype({"source": str, "target": str})


def published(name: str, part: str) -> Problem:
    folder = DATA / "benchmarks" / name
    tables = {path.name.split(".")[0]: pd.read_csv(path, dtype={"attributes": str}) for path in folder.glob("*.csv.gz")}
    train = tables["train"]
    if part not in tables:
        is_held = np.random.default_rng(0).random(len(train)) < 0.1
        tables[part], train = train[is_held], train[~is_held]
    times = {"time": "time"} if "time" in train else {}
    frames = {"train": train}
    recipe: dict[str, Any] = {
        "name": name,
        "edges": {"took": edge("train", ("user", "user"), ("item", "item"), **times)},
        "recommend": {"relation": "took"},
    }
    if "items" in tables:
        frames["items"] = tables["items"]
        lists = [{"column": column, "split": "|"} for column in ("categories", "attributes")]
        recipe["nodes"] = {"item": {"table": "items", "id": "item", "text": ["title"], "categories": lists}}
    for table in ("text_neighbours", "image_neighbours"):
        if table in tables:
            frames[table] = tables[table]
            recipe["edges"][table] = edge(table, ("item", "item"), ("item", "neighbour"))
    histories = pairs(pd.concat([train, tables["validation"]])) if times and part == "test" else None
    return Problem(recipe, frames, pairs(tables[part]), PUBLISHED[name], histories)


def retail_lines() -> pd.DataFrame:
    lines = pd.read_csv(DATA / "retail" / "online-retail.csv.gz", dtype={"StockCode": str})
    is_sale = lines.CustomerID.notna() & (lines.Quantity > 0) & (lines.UnitPrice > 0)
    lines = lines[is_sale & lines.StockCode.str.match(r"\d{5}")]
    lines = lines.rename(columns={"CustomerID": "user", "StockCode": "item"})
    return lines.assign(user=lines.user.astype(int), InvoiceDate=pd.to_datetime(lines.InvoiceDate))


def retail(lines: pd.DataFrame, date: pd.Timestamp) -> Problem:
    """Train on all before `date`, and test on the next fortnight for the customers on both sides."""
    train = lines[lines.InvoiceDate < date]
    test = lines[lines.InvoiceDate.between(date, date + FORTNIGHT, "left") & lines.user.isin(train.user)]
    frames = {
        "orders": train[["user", "item", "Quantity", "InvoiceDate"]],
        "products": train.groupby("item", as_index=False)[["Description", "UnitPrice"]].last(),
    }
    recipe = {
        "name": "retail",
        "nodes": {"item": {"table": "products", "id": "item", "text": ["Description"], "numbers": ["UnitPrice"]}},
        "edges": {"bought": edge("orders", ("user", "user"), ("item", "item"), weight="Quantity", time="InvoiceDate")},
        "recommend": {"relation": "bought"},
    }
    return Problem(recipe, frames, pairs(test), 10)


def new_to_the_user(problem: Problem) -> Problem:
    had = pd.MultiIndex.from_frame(pairs(problem.frames["orders"])[["source", "target"]])
    answers = problem.answers[~pd.MultiIndex.from_frame(problem.answers[["source", "target"]]).isin(had)]
    return Problem(problem.recipe, problem.frames, answers, problem.k, settings={"recommend.repeats": False})


def recall_and_ndcg(lists: pd.DataFrame, answers: pd.DataFrame, k: int) -> tuple[float, float]:
    """The means over all users who have an answer, whether they have a list or not."""
    answers = answers[["source", "target"]].drop_duplicates()
    counts = answers.groupby("source").size()
    hits = lists.merge(answers)
    gains = (1 / np.log2(hits["rank"] + 1)).groupby(hits.source).sum()
    ideals = np.cumsum(1 / np.log2(np.arange(k) + 2))[counts.clip(upper=k) - 1]
    recalls = hits.groupby("source").size().reindex(counts.index, fill_value=0) / counts
    return recalls.mean(), (gains.reindex(counts.index, fill_value=0) / ideals).mean()


def score(title: str, problem: Problem, workspace: Path, **settings: Any) -> None:
    project = Project.open(workspace, settings=problem.settings | settings)
    seconds, lists = timed(lambda: project.recommend(k=problem.k, histories=problem.histories))
    recall, ndcg = recall_and_ndcg(lists, problem.answers, problem.k)
    print(
        f"  {title}: Recall@{problem.k} {recall:.4f}, NDCG@{problem.k} {ndcg:.4f}; all lists in {seconds:.1f} s",
        flush=True,
    )


def fit(name: str, problem: Problem, workspace: Path) -> None:
    """Encoding the content is timed apart."""
    project = Project.build(problem.recipe, frames=problem.frames, workspace=workspace)
    encoding = timed(lambda: project.embed("features"))[0] if "nodes" in problem.recipe else 0
    vectors = timed(lambda: project.embed("retrieval"))[0]
    ranker = timed(lambda: project.recommend(problem.answers.source.iloc[0]))[0]
    print(
        f"{name}: vectors in {vectors:.1f} s, ranker in {ranker:.1f} s, after {encoding:.1f} s of encoding", flush=True
    )


def run_published(name: str, part: str, workspace: Path) -> None:
    problem = published(name, part)
    fit(name, problem, workspace)
    score("vectors alone", problem, workspace, **{"recommend.rerank": False})
    score("recommend", problem, workspace)


def run_retail(date: pd.Timestamp, nights: int, workspace: Path) -> None:
    """With `nights`, the fit is that many days before `date`, and each day is followed by an update."""
    lines = retail_lines()
    fit(
        f"retail, {date - pd.Timedelta(days=nights):%Y-%m-%d}",
        retail(lines, date - pd.Timedelta(days=nights)),
        workspace,
    )
    for left in reversed(range(nights)):
        today = retail(lines, date - pd.Timedelta(days=left))

        def night(problem: Problem = today) -> None:
            project = Project.build(problem.recipe, frames=problem.frames, workspace=workspace)
            project.update()
            project.recommend()

        print(f"  night {nights - left}: {timed(night)[0]:.1f} s", flush=True)
    problem = retail(lines, date)
    score("all purchases, vectors alone", problem, workspace, **{"recommend.rerank": False})
    score("all purchases, recommend", problem, workspace)
    score("new products, recommend", new_to_the_user(problem), workspace)


if __name__ == "__main__":
    names = (*PUBLISHED, "retail")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"Default: all of {', '.join(names)}.")
    parser.add_argument("--part", choices=["test", "validation"], default="test", help="Of a published set.")
    parser.add_argument("--date", type=pd.Timestamp, default="2011-11-24", help="Where retail's test begins.")
    parser.add_argument("--nights", type=int, default=0, help="Reach retail's date by this many nightly updates.")
    asked = parser.parse_args()
    if unknown := set(asked.sets) - set(names):
        parser.error(f"there is no set {', '.join(unknown)}")
    for chosen in asked.sets or names:
        with tempfile.TemporaryDirectory() as folder:
            if chosen == "retail":
                run_retail(asked.date, asked.nights, Path(folder) / "workspace")
            else:
                run_published(chosen, asked.part, Path(folder) / "workspace")
