"""`aghe info`: what a workspace holds."""

from typing import cast

from aghe.pipeline.pipeline import Pipeline
from aghe.pipeline.spaces.tracker import SpaceTracker
from aghe.report.summary import graph_summary
from aghe.results import WorkspaceInfo


def workspace_info(tracker: SpaceTracker, pipeline: Pipeline) -> WorkspaceInfo:
    """The summary of the graph of `pipeline`, and what has been computed for it in the workspace of `tracker`."""
    workspace = tracker.workspace
    source = tracker.source
    state = workspace.state()
    space = state.space
    info = {
        **graph_summary(pipeline, workspace.path),
        "recipe": source.recipe.origin,
        "data": str(source.data),
        "settings": source.recipe.overrides | (space.recipe.overrides if space else {}),
        "space": state.current,
        "spaces": list(state.spaces),
        "composition": pipeline.default_composition if space else None,
        "compositions": list(pipeline.dims),
        "additions": [added.path for added in state.additions],
        "predicted": state.predicted.model_dump() if state.predicted else None,
        "results": [],
        **tracker.scores(pipeline).read(),
        "bytes": workspace.size(),
    }
    return cast(WorkspaceInfo, info)
