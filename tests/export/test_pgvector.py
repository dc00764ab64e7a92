"""The manual's pgvector example, on a PostgreSQL that the test starts. Its faiss example runs in test_docs.py."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import LIGHT

from aghe import Project

pytestmark = pytest.mark.real_data

MANUAL = Path(__file__).parents[2] / "docs" / "exports.md"


@pytest.fixture
def postgres(monkeypatch):
    """An empty server that listens only on a Unix socket of its own, which the PG variables point at."""
    if "POSTGRES_BIN" not in os.environ:
        pytest.skip("POSTGRES_BIN must name the programs of a PostgreSQL with pgvector: make test-real")
    programs = Path(os.environ["POSTGRES_BIN"])
    owner = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)

    # pytest's own folders have paths too long for a socket.
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            subprocess.run([programs / program, "-D", "data", *arguments], cwd=folder, user=owner, check=True)

        if owner:
            shutil.chown(folder, owner)
        run("initdb", "--username=postgres", "--auth=trust", "--no-sync")
        run("pg_ctl", "start", "--wait", "--log=log", "-o", f"-c listen_addresses='' -k {folder}")
        monkeypatch.setenv("PGHOST", folder)
        monkeypatch.setenv("PGUSER", "postgres")
        try:
            yield
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")


def test_pgvector_finds_each_users_best_items(postgres, catalogue):
    import psycopg
    from pgvector.psycopg import register_vector

    Project.build(catalogue, settings=LIGHT).export(composition=["features", "retrieval"], out="shop")
    (example,) = re.findall(r"```python pgvector\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    names = {}
    exec(example, names)

    concerts = pd.read_parquet("shop/nodes/concert.parquet")
    visitors = pd.read_parquet("shop/nodes/visitor.parquet")
    scores = np.stack(visitors.embedding_retrieval) @ np.stack(concerts.embedding_retrieval).T
    best = concerts.id.to_numpy()[np.argsort(-scores, axis=1)[:, :10]]
    assert [concert for concert, _ in names["best"]] == best[visitors.id == "v001"][0].tolist()

    with psycopg.connect() as database:
        register_vector(database)
        database.execute("SET enable_seqscan = off")  # So that even this small table is read through the index.
        query = "SELECT id FROM concert ORDER BY embedding <#> %s LIMIT 10"
        plan = database.execute(f"EXPLAIN {query}", [visitors.embedding_retrieval[0]]).fetchall()
        found = [database.execute(query, [vector]).fetchall() for vector in visitors.embedding_retrieval]
    assert "Index Scan" in str(plan)
    assert np.mean([np.isin(true, rows).mean() for true, rows in zip(best, found, strict=True)]) > 0.95
