"""`aghe report`: gathering what the page shows."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from aghe import __version__
from aghe.compose.embedded import EmbeddedGraph, Embedding
from aghe.errors import AgheError, some
from aghe.io.files import replacing
from aghe.io.result import Stage
from aghe.io.tables.text import TEXT
from aghe.report.examples import Example, example, typical_users
from aghe.results import WorkspaceInfo

if TYPE_CHECKING:
    import pandas as pd

    from aghe.report.atlas import Atlas
    from aghe.report.pictures import ImagePaths

REPORT = Stage("report", version=4)
MARK = b'<meta name="generator" content="aghe '
MAX_USERS = 200


@dataclass(frozen=True)
class Audience:
    """Whose recommendations the report shows.

    Attributes:
        recommend: Gives a user's list with reasons, by the user's id.
        named: The users who are shown with their ids. If there are none, a few are shown without.
    """

    recommend: Callable[[str], "pd.DataFrame"]
    named: Sequence[str] = ()


def write_report(
    source: EmbeddedGraph, info: WorkspaceInfo, embedding: Embedding | None, audience: Audience | None, out: Path
) -> None:
    """Write one HTML file.

    Args:
        source: The graph.
        info: What its workspace holds.
        embedding: The vectors that the map shows, if there are any.
        audience: None where no recommender is fitted.
        out: The file. Of existing files, only a report is replaced.
    """
    if out.is_dir() or (out.exists() and not _is_report(out)):
        raise AgheError(f"{out} exists, and is not a report that aghe wrote. Choose another --out.")
    today = date.today()

    def compute(folder: Path) -> dict[str, Any]:
        from aghe.report.page import Contents, render

        examples = _examples(source, audience) if audience else []
        atlas = _atlas(source, embedding) if embedding else None
        contents = Contents(info, today, source.recipe.about, atlas, _user_type(source), examples)
        (folder / "report.html").write_text(render(contents), encoding="utf-8")
        return {}

    shown = {key: value for key, value in info.items() if key != "bytes"}
    vectors = embedding.result.key if embedding else None
    users = list(audience.named) if audience else None
    recipe = source.recipe.model_dump(include={"about", "recommend"})
    page = source.cached(REPORT, [__version__, str(today), shown, source.built.key, vectors, users, recipe], compute)
    with replacing(out) as scratch:
        shutil.copyfile(page.folder / "report.html", scratch)


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return MARK in file.read(500)


def _recommended_relation(source: EmbeddedGraph) -> str | None:
    relation = next(iter(source.recipe.recommend.weighted_relations()), None)
    return relation if relation in source.outline.edges else None


def _user_type(source: EmbeddedGraph) -> str | None:
    relation = _recommended_relation(source)
    return source.outline.edges[relation].source if relation else None


def _image_paths(source: EmbeddedGraph, node_type: str) -> "ImagePaths | None":
    if "image" not in source.graph.nodes[node_type].content:
        return None
    return source.images(node_type).content.columns["path"].to_pylist()


def _atlas(source: EmbeddedGraph, embedding: Embedding) -> "Atlas | None":
    from aghe.report.atlas import atlas

    node_type = next((name for name in source.main_types() if name in embedding), next(iter(embedding)))
    relation = _recommended_relation(source)
    if relation and node_type == _user_type(source):
        node_type = source.outline.edges[relation].target  # A map of users would name them.
    nodes = source.graph.nodes[node_type]
    images = _image_paths(source, node_type)
    return atlas(node_type, nodes, embedding.composition, embedding.block(node_type), images, source.runtime)


def _examples(source: EmbeddedGraph, audience: Audience) -> list[Example]:
    relation = _recommended_relation(source)
    if relation is None:
        raise AgheError("--user shows recommendations, and the recipe's [recommend] table names no links.")
    links = source.graph.edges[relation]
    users = source.graph.nodes[links.source_type]
    items = source.graph.nodes[links.target_type]
    liked = np.flatnonzero(source.graph.liked(relation, source.recipe.recommend.liked_from))
    if audience.named:
        rows = _rows_of_users(source, links.source_type, audience.named)
    elif links.source_type == links.target_type:
        return []  # The lists themselves would name users.
    else:
        rows = typical_users(np.bincount(links.source[liked]))

    images = _image_paths(source, links.target_type)
    examples = []
    for row in rows:
        user = users.ids[row].as_py()
        own = liked[links.source[liked] == row]
        if links.time is not None:
            own = own[np.argsort(np.nan_to_num(links.time[own], nan=-np.inf), kind="stable")]
        listed = audience.recommend(user)
        targets = items.rows_of(pa.array(listed["target"].tolist(), TEXT))
        recommended = list(zip(targets.tolist(), listed["reason"], strict=True))
        shown_id = user if audience.named else None
        examples.append(example(shown_id, links.target[own].tolist(), recommended, items, images))
    return examples


def _rows_of_users(source: EmbeddedGraph, user_type: str, ids: Sequence[str]) -> list[int]:
    if len(ids) > MAX_USERS:
        raise AgheError(f"A report shows at most {MAX_USERS} users. For more, use `aghe recommend --out`.")
    rows = source.graph.nodes[user_type].rows_of(pa.array(ids, TEXT))
    unknown = [f'"{wanted}"' for wanted, row in zip(ids, rows, strict=True) if row < 0]
    if unknown:
        raise AgheError(f"There is no {user_type} {some(unknown)}.")
    return rows.tolist()
