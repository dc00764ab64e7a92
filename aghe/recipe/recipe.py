"""A whole recipe, and the checks that need no data."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from aghe.errors import nearest
from aghe.graph.schema import REVERSE, Schema
from aghe.recipe import settings
from aghe.recipe.base import Name, Strict
from aghe.recipe.data import Download, EdgeSpec, ImportSpec, NodeSpec, TableSpec, TmdbSpec
from aghe.recipe.quality import Quality


class Recipe(Strict):
    """What to build from which files, and how to embed and score it. docs/recipes.md explains each key."""

    name: Name
    about: str = Field(default="", max_length=500)
    seed: int = Field(default=0, ge=0, lt=2**32)
    quality: Quality = "default"
    scaling: Literal["auto", "variance", "unit", "none"] = "auto"
    tables: dict[Name, TableSpec] = {}
    nodes: dict[Name, NodeSpec] = {}
    edges: dict[Name, EdgeSpec] = {}
    graph: ImportSpec | None = None
    fetch: dict[Name, Download] = {}
    tmdb: TmdbSpec | None = None
    recommend: settings.RecommendSettings = Field(default_factory=settings.RecommendSettings)
    retrieval: settings.RetrievalSettings = Field(default_factory=settings.RetrievalSettings)
    text: settings.TextSettings = Field(default_factory=settings.TextSettings)
    image: settings.ImageSettings = Field(default_factory=settings.ImageSettings)
    image_sources: settings.ImageSourceSettings = Field(default_factory=settings.ImageSourceSettings)
    vectors: settings.VectorSettings = Field(default_factory=settings.VectorSettings)
    subgraph: settings.SubgraphSettings = Field(default_factory=settings.SubgraphSettings)
    metapath: settings.MetapathSettings = Field(default_factory=settings.MetapathSettings)
    sehgnn: settings.SehgnnSettings = Field(default_factory=settings.SehgnnSettings)
    full: settings.FullSettings = Field(default_factory=settings.FullSettings)
    evaluate: settings.EvaluateSettings = Field(default_factory=settings.EvaluateSettings)
    svm: settings.SvmSettings = Field(default_factory=settings.SvmSettings)
    xgboost: settings.XgboostSettings = Field(default_factory=settings.XgboostSettings)

    @property
    def graph_schema(self) -> Schema:
        """The node types and relations that [edges] declares."""
        relations = {name: (edge.source.type, edge.target.type) for name, edge in self.edges.items()}
        return Schema(relations, [name for name, edge in self.edges.items() if edge.undirected])

    def scaling_of(self, blocks: Sequence[str]) -> str:
        """How a composition of `blocks` is scaled, with "auto" resolved."""
        if self.scaling != "auto":
            return self.scaling
        return "unit" if list(blocks) == ["full"] else "variance"

    def graph_part(self) -> dict[str, Any]:
        """The keys that decide what graph is built."""
        return self.model_dump(include={"tables", "nodes", "edges", "graph"}, exclude_defaults=True)

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if self.graph:
            if self.tables or self.nodes or self.edges:
                raise ValueError("[graph] stands in for [tables], [nodes] and [edges]. Give one or the other.")
            return self
        if not self.nodes and not self.edges:
            raise ValueError("the recipe has no [nodes] and no [edges].")
        self._check_that_names_exist()
        self._check_edges()
        _check_letter_case({*self.nodes, *self.graph_schema.types})
        _check_letter_case(self.edges)
        for path in self.metapath.paths:
            self.graph_schema.cycle(path)
        return self

    def _check_that_names_exist(self) -> None:
        for key, table in self._table_references():
            if table not in self.tables:
                raise ValueError(f'{key}: there is no table "{table}". {nearest(table, self.tables)}')
        for key, relation in self._relation_references():
            if relation not in self.edges:
                raise ValueError(f'{key}: there is no relation "{relation}". {nearest(relation, self.edges)}')

    def _check_edges(self) -> None:
        for name, edge in self.edges.items():
            if name.startswith(REVERSE):
                raise ValueError(f'edges.{name}: names that begin with "{REVERSE}" are kept for reverses.')
            for side, end in (("source", edge.source), ("target", edge.target)):
                own_row = end.type in self.nodes and self.nodes[end.type].table == edge.table
                if not end.column and not own_row:
                    raise ValueError(f'edges.{name}.{side} needs a "column" with the ids of {end.type}.')

    def _table_references(self) -> Iterator[tuple[str, str]]:
        """Each key that names a table, with that name."""
        for name, table in self.tables.items():
            yield from ((f"tables.{name}.join", join.table) for join in table.join)
        for name, node in self.nodes.items():
            yield f"nodes.{name}", node.table
            if node.subgraph and node.subgraph.table:
                yield f"nodes.{name}.subgraph", node.subgraph.table
        yield from ((f"edges.{name}", edge.table) for name, edge in self.edges.items())
        if self.tmdb:
            yield "tmdb", self.tmdb.table

    def _relation_references(self) -> Iterator[tuple[str, str]]:
        """Each key that names a relation, with that name."""
        for name, node in self.nodes.items():
            if node.subgraph:
                yield from ((f"nodes.{name}.subgraph", relation) for relation in node.subgraph.relations)
        yield from (("recommend", relation) for relation in self.recommend.weighted_relations())


def _check_letter_case(names: Collection[str]) -> None:
    """Names become file names, which some file systems do not tell apart by case."""
    counts = Counter(name.lower() for name in names)
    clashing = sorted(name for name in names if counts[name.lower()] > 1)
    if clashing:
        raise ValueError(f"the names {' and '.join(clashing)} differ only in letter case.")
