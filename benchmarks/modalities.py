"""What text, images and the graph each add to `recommend` on MovieLens: NDCG@10, fitted again without each."""

import tempfile
import tomllib
from pathlib import Path
from typing import Any

from common import DATA

from aghe import Project

SIZES = ("large",)
RECIPE = Path(__file__).parents[1] / "recipes" / "movielens.toml"
LEFT_OUT = ((), ("text",), ("image",), ("graph",), ("text", "image", "graph"))


def recipe_without(parts: tuple[str, ...]) -> dict[str, Any]:
    """The graph is that of films and genres, which the recipe also reads as categories."""
    recipe = tomllib.loads(RECIPE.read_text())
    films = recipe["nodes"]["movie"]
    for part in parts:
        if part == "graph":
            del films["categories"], recipe["edges"]["has_genre"]
        else:
            del films[part]
    return recipe


def main(large: bool) -> None:
    for parts in LEFT_OUT:
        project = Project.build(recipe_without(parts), data=DATA / "movies", workspace=tempfile.mkdtemp(dir="."))
        warm, cold = (project.evaluate(task="link", split=split)["results"] for split in ("time", "cold"))
        rare = warm[0]["slices"]["rare items"]
        print(f"Left out: {', '.join(parts) or 'nothing'}")
        print(f"  All films {warm[0]['ndcg']:.4f}, rare ones {rare['ndcg']:.4f}, new ones {cold[0]['ndcg']:.4f}")
        print(f"  The vectors alone: all films {warm[1]['ndcg']:.4f}, new ones {cold[1]['ndcg']:.4f}", flush=True)
