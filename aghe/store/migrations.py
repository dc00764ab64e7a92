"""Workspaces of earlier formats. A migration only adds files before `workspace.json` is replaced: a kill is safe."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aghe.errors import AgheError
from aghe.graph.outline import Outline
from aghe.io.files import digest_of, read_json, sha256_of
from aghe.io.result import Result, Stage
from aghe.recipe.fitted import settings_in
from aghe.recipe.load import read_recipe
from aghe.store.graphs import signature_of
from aghe.store.keys import key_of
from aghe.store.results import ResultStore
from aghe.store.scores import ScoreFile, scores_name
from aghe.store.spaces import Ref, Space, StatedRecipe, StoredComposition
from aghe.store.state import AddedFile, Source, WorkspaceState

# As format 1 had them. These never follow the code.
WALKS = "metapath2vec"
CENTRES = Stage("centres", 1)
TASK_VERSIONS = {"classify": 1, "cluster": 1, "link": 1}
BLOCK_SETTINGS = {"full": ["full"], "sehgnn": ["sehgnn.hops", "sehgnn.max_paths", "sehgnn.memory_gb"]}
ENCODER_COUNTS = ("modality", "width", "present", "missing", "carried_from")
WALK_COUNTS = ("paths", "steps", "isolated", "carried_from")


def from_format_1(saved: dict[str, Any], path: Path, durable: ResultStore) -> WorkspaceState:
    """The state of the workspace at `path`. The vectors that its user last got become its space, in `durable`."""
    state = WorkspaceState(location=path, predicted=saved.get("predicted"))
    if "source" not in saved:
        return state
    old = _Format1(saved, path, durable)
    state.source = old.source()
    files = sorted(path.glob("additions/*/[!.]*"))
    state.additions = [AddedFile(table=file.parent.name, name=file.name, digest=sha256_of(file)) for file in files]

    last_built = old.graph(saved.get("graphs", {}).get(digest_of(state.source.recipe.resolve().graph_part())))
    state.graph = last_built.key if last_built else None
    if "graph" in saved["source"]["frames"]:
        state.source.graph = state.graph
        del state.source.frames["graph"]

    stated = state.source.recipe.model_copy(update={"embed_overrides": saved.get("embedded", {}).get("settings", {})})
    if space := old.space(stated):
        state.make_current(space)
        old.keep_centres(space)
    if graph := durable.get(space.graph.key) if space else last_built:
        name = scores_name(
            Outline.model_validate(graph.info["outline"]), stated.resolve(), space.revision if space else ""
        )
        ScoreFile(path, name).write(old.scores(), TASK_VERSIONS)
    return state


@dataclass(frozen=True)
class _Format1:
    saved: dict[str, Any]
    path: Path
    durable: ResultStore

    def source(self) -> Source:
        record = self.saved["source"]
        stated = StatedRecipe(origin=record["recipe"], keys=record["keys"], build_overrides=record["overrides"])
        source = Source(recipe=stated, data=Path(record["data"]), frames=dict.fromkeys(record["frames"]))
        recipe = Path(record["recipe"] or "")
        if recipe.is_absolute() and (nearby := self._moved_recipe(recipe)):
            stated.origin = str(nearby)
            if source.data.is_relative_to(recipe.parent):
                source.data = nearby.parent / source.data.relative_to(recipe.parent)
        return source

    def graph(self, key: str | None) -> Result | None:
        info = self._info(key)
        if key is None or info is None:
            return None
        recipe = next((part for part, built in self.saved["graphs"].items() if built == key), None)
        signature = signature_of(str(recipe), list(info["inputs"].values()), {})
        return self._adopt(key, info | {"recipe": recipe, "signature": signature})

    def space(self, stated: StatedRecipe) -> Space | None:
        published = self.saved.get("space") or {"graph": None, "embeddings": {}}
        embedded = self.saved.get("embedded", {})
        graph = self.graph(published["graph"])
        infos = {name: info for name, key in published["embeddings"].items() if (info := self._whole_embedding(key))}
        if graph is None or not infos:
            return None

        main = infos.get(embedded.get("composition", "full")) or next(iter(infos.values()))
        space = Space(
            id=main["space"],
            revision=digest_of(published["embeddings"]),
            recipe=stated,
            fitted_nodes=sum(nodes["count"] for nodes in graph.info["outline"]["nodes"].values()),
            default=embedded.get("composition"),
            frozen=bool(main.get("frozen")),
            graph=Ref.to(graph),
        )
        for name, info in infos.items():
            vectors = self._adopt(published["embeddings"][name], info)
            dim = embedded.get("dims", {}).get(name)
            space.compositions[name] = StoredComposition(vectors=Ref.to(vectors), dim=dim, space=info["space"])
            keys = [key for block in name.split("+") for key in BLOCK_SETTINGS.get(block, [])]
            space.settings |= settings_in(stated.resolve(), ["seed", "scaling", *keys])
            for input_name, key in info["inputs"].items():
                self._adopt_input(space, input_name, key)
        for node_type, key in self.saved.get("images", {}).items():
            if self._info(key) is not None and f"{node_type}.image" in space.features:
                space.images[node_type] = Ref.to(self._adopt(key, {}))
        return space

    def keep_centres(self, space: Space) -> None:
        """They keep the clusters' numbers. Their keys cannot be read back, so each likely one is made again."""
        seeds = {space.settings["seed"], (self.saved.get("predicted") or {}).get("seed", 0)}
        for folder in (self.path / "results").glob("centres-*"):
            if self._info(folder.name) is None:
                continue
            counts = (None, len(np.load(folder / "centres.npy")))
            for name, held in space.compositions.items():
                types = self.durable.get(held.vectors.key).info["dims"]  # type: ignore[union-attr]
                for inputs in ([node_type, count, seed] for node_type in types for count in counts for seed in seeds):
                    if folder.name == f"centres-{digest_of([1, [held.space, *inputs]])}":
                        self.durable.copy_in(key_of(CENTRES, [name, inputs], held.space), folder, {})

    def scores(self) -> dict[str, Any]:
        published = self.saved.get("space")
        path = self.path / "evaluation.json"
        if published:
            name = digest_of([published["context"], self.saved.get("images"), self.saved.get("carried") or {}])
            path = self.path / "results" / ".scores" / name
        with suppress(FileNotFoundError, ValueError):
            return read_json(path)
        return {}

    def _adopt_input(self, space: Space, name: str, key: str) -> None:
        """A feature block or the walks, with the settings that it was really fitted with."""
        info = self._info(key)
        assert info
        ref = Ref.to(self._adopt(key, info))
        if name == WALKS:
            space.walks = ref
            space.settings |= settings_in(space.recipe.resolve(), ["metapath"])
            space.settings |= {f"metapath.{key}": value for key, value in info.items() if key not in WALK_COUNTS}
        else:
            space.features[name] = ref
            modality = info["modality"]
            space.settings |= {f"{modality}.{key}": value for key, value in info.items() if key not in ENCODER_COUNTS}

    def _whole_embedding(self, key: str) -> dict[str, Any] | None:
        info = self._info(key)
        return info if info and all(map(self._info, info["inputs"].values())) else None

    def _info(self, key: str | None) -> dict[str, Any] | None:
        """A result's info, if all its files are there at the size they were written."""
        folder = self.path / "results" / str(key)
        with suppress(FileNotFoundError, ValueError, KeyError):
            record = read_json(folder / "result.json")
            if all((folder / name).stat().st_size == size for name, size in record["sizes"].items()):
                return record["info"]
        return None

    def _adopt(self, key: str, info: dict[str, Any]) -> Result:
        return self.durable.copy_in(key, self.path / "results" / key, info)

    def _moved_recipe(self, recipe: Path) -> Path | None:
        """Format 1 did not say where it was written. A recipe with the same keys, nearer to it now, came along."""
        for root in (self.path, *self.path.parents[:2]):
            if recipe.is_relative_to(root) and recipe.is_file():
                return None
            for start in range(1, len(recipe.parts)):
                nearby = root.joinpath(*recipe.parts[start:])
                with suppress(OSError, AgheError):
                    if read_recipe(nearby) == self.saved["source"]["keys"]:
                        return nearby
        return None
