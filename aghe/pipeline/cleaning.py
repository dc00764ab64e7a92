"""`aghe clean`."""

import shutil
from contextlib import suppress
from typing import Any

from filelock import Timeout

from aghe.pipeline.context import Context


def clean(context: Context, dry_run: bool) -> dict[str, Any]:
    """Keeps what the present graph and settings have used, the vectors that `update` goes on from, and their inputs."""
    workspace, job = context.workspace, context.job()
    state = workspace.state()
    space = state.get("space") or {"embeddings": {}}
    needed = {job.built.key, space.get("graph"), *space["embeddings"].values(), *state.get("images", {}).values()}
    needed |= workspace.used_in(job.context)
    for result in [found for key in needed if key and (found := workspace.stored(key))]:
        needed |= set(result.info["inputs"].values()) if result.key.startswith("embedding") else set()
    # Cluster centres are what keeps cluster numbers from one update to the next.
    folders = [
        path
        for path in (workspace.path / "results").iterdir()
        if not path.name.startswith((".locks", ".used", ".scores", "centres-"))
    ]

    removed = {}
    for folder in sorted(path for path in folders if path.name not in needed):
        # A result that another command is writing holds its lock.
        with suppress(Timeout), workspace.lock(folder.name.strip(".").partition(".")[0]).acquire(timeout=0):
            removed[folder.name] = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            if not dry_run:
                shutil.rmtree(folder)
    return {"removed": removed, "bytes": sum(removed.values()), "kept": len(folders) - len(removed), "dry_run": dry_run}
