"""The HTTP interface: each route is one call of the Python API.

Routes are coroutines, so their work runs one call at a time. It is short and holds Python's lock, so threads would only
make each call slower.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, FastAPI, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from aghe import __version__
from aghe.errors import AgheError
from aghe.project import Project
from aghe.serve import messages
from aghe.serve.batching import Batcher, records
from aghe.serve.guard import Access, Guard
from aghe.serve.live import LiveProject
from aghe.serve.notes import taking_notes, warnings_as_notes

if TYPE_CHECKING:
    import pandas as pd

REFUSALS = {
    400: "The workspace cannot answer this, or the Host header is wrong.",
    401: "The token is missing or wrong.",
    413: f"The body is over {messages.MAX_BODY:,} bytes.",
    415: "The body is not marked as JSON.",
    422: "The body does not fit the schema.",
}

routes = APIRouter(
    responses={status: {"model": messages.Refusal, "description": cause} for status, cause in REFUSALS.items()}
)


def create_app(live: LiveProject, access: Access) -> FastAPI:
    """The ASGI application that answers from `live`, to the requests that `access` allows."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with warnings_as_notes(), live.following():
            yield

    app = FastAPI(title="aghe", version=__version__, lifespan=lifespan)
    app.state.live = live
    app.state.batcher = Batcher()
    # The guard checks the token. This only tells the OpenAPI page to ask for it.
    app.include_router(routes, dependencies=[Security(HTTPBearer(auto_error=False))] if access.token else [])
    app.add_middleware(Guard, access=access)
    app.exception_handler(AgheError)(_cannot_answer)
    app.exception_handler(RequestValidationError)(_malformed)
    return app


@routes.post("/recommend", response_model=messages.Ranking)
async def recommend(question: messages.Recommend, request: Request) -> JSONResponse:
    """Recommend items to a user or to a visitor."""
    project = request.app.state.live.project
    results = await request.app.state.batcher.recommend(project, question)
    if results:
        return JSONResponse({"results": results, "space": project.space, "notes": []})
    return _ranking(request, lambda project: project.recommend(**dict(question)))


@routes.post("/similar", response_model=messages.Ranking)
async def similar(question: messages.Similar, request: Request) -> JSONResponse:
    """List the nodes nearest to one."""
    return _ranking(request, lambda project: project.similar(question.id, **question.model_dump(exclude={"id"})))


@routes.post("/search", response_model=messages.Ranking)
async def search(question: messages.Search, request: Request) -> JSONResponse:
    """Find nodes by the meaning of their text, or by a picture."""
    return _ranking(request, lambda project: project.search(**dict(question)))


@routes.post("/vector", response_model=messages.VectorAnswer)
async def vector(question: messages.Vector, request: Request) -> JSONResponse:
    """The vector of a node, or of a history, to query an index of your own."""
    project = request.app.state.live.project
    with taking_notes() as notes:
        found = project.vector(question.id, history=question.history, composition=question.composition)
    return JSONResponse({"vector": found.tolist(), "space": project.space, "notes": notes})


@routes.get("/health")
async def health(request: Request) -> messages.Health:
    """Which vectors are in use."""
    live = request.app.state.live
    loaded = live.loaded.isoformat(timespec="milliseconds")
    return messages.Health(status="ok", space=live.project.space, loaded=loaded, problem=live.problem)


def _ranking(request: Request, ask: Callable[[Project], "pd.DataFrame"]) -> JSONResponse:
    project = request.app.state.live.project
    with taking_notes() as notes:
        frame = ask(project)
    return JSONResponse({"results": records(frame), "space": project.space, "notes": notes})


async def _cannot_answer(_: Request, error: AgheError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 400)


async def _malformed(_: Request, error: RequestValidationError) -> JSONResponse:
    """Names the first few faults. FastAPI's own answer repeats the input, which may not be valid JSON."""
    return JSONResponse({"detail": "; ".join(map(_fault, error.errors()[:3]))}, 422)


def _fault(error: dict[str, Any]) -> str:
    if error["type"] == "json_invalid":
        return f"The body is not JSON: {error['ctx']['error']}"
    field = ".".join(map(str, error["loc"][1:])) or "The body"
    return f"{field:.80}: {error['msg'].removeprefix('Value error, ')}"
