"""The routes of a worker, and their OpenAPI schema."""

import warnings
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from typing import Any

from fastapi import FastAPI, Request, Response
from pydantic.json_schema import models_json_schema
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp

from coembed.core.errors import CoembedWarning, InputError
from coembed.core.version import __version__
from coembed.server import metrics, questions, replies
from coembed.server.copies import Copies
from coembed.server.gate import OPEN_ROUTE, Gate, refusal
from coembed.server.log import log
from coembed.server.model import Model
from coembed.server.worker import Worker

VERSION_HEADER = "Coembed-Model"
# For each route: its question, its reply, what answers it, and whether that takes a thread. A quick
# answer takes less time than handing it to a thread would.
_QUESTIONS: dict[str, tuple[type[questions.Question], type, Callable[..., Any], bool]] = {
    "/recommend": (questions.Recommend, replies.Ranked, Model.recommend, False),
    "/similar": (questions.Similar, replies.Ranked, Model.similar, False),
    "/basket": (questions.Basket, replies.Ranked, Model.basket, False),
    "/explain": (questions.Explain, replies.Explained, Model.explain, True),
    "/predict": (questions.Predict, replies.Rows, Model.predict, True),
}
_ROUTES = (*_QUESTIONS, OPEN_ROUTE, "/model", "/metrics", "/openapi.json")
_COMPONENT = "#/components/schemas/{model}"

# `catch_warnings` is for the whole process, and would give one request's warnings to another.
_warnings: ContextVar[list[str]] = ContextVar("warnings")


def create_app(copies: Copies, token: str, url: str) -> ASGIApp:
    """Open the current model, and return the application that answers from it."""
    warnings.simplefilter("always", CoembedWarning)
    warnings.showwarning = _keep_warning
    worker = Worker(copies, url)
    metrics.WORKER_STARTS.inc()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with worker.following():
            yield

    app = FastAPI(
        title="coembed",
        version=__version__,
        lifespan=lifespan,
        openapi_url=None,  # With it go the pages that load scripts from other hosts.
        redirect_slashes=False,
        responses={"4XX": {"model": replies.Error}},
        exception_handlers=dict.fromkeys((HTTPException, InputError, Exception), _on_error),
        generate_unique_id_function=lambda route: route.name,
    )

    @app.get(OPEN_ROUTE, response_model=replies.Health, openapi_extra={"security": []})
    async def health() -> Response:
        """Say that the server is ready. It needs no token."""
        return _json({"status": "ready"}, worker.model)

    for path in _QUESTIONS:
        _add_question(app, worker, path)
    app.head(OPEN_ROUTE, include_in_schema=False)(health)  # As some monitors ask.

    @app.get("/model", response_model=dict[str, Any])
    async def model() -> Response:
        """Give the version, the sizes and the certificate, and why a newer file was refused."""
        current, status = worker.model, copies.status()
        opened = datetime.fromtimestamp(current.opened, UTC).isoformat(timespec="seconds")
        about = {"version": current.version, "opened": opened, "refusal": status.refusal}
        return _json(about | current.description, current)

    @app.get("/metrics", name="metrics", response_class=PlainTextResponse)
    def exposition() -> Response:
        """Give Prometheus the counts of all processes."""
        return Response(metrics.exposition(copies.status()), media_type=metrics.CONTENT_TYPE)

    @app.get("/openapi.json", response_model=dict[str, Any])
    def openapi() -> Response:
        """Give this schema."""
        return Response(_schema(app, bool(token)), media_type="application/json")

    return Gate(app, token, frozenset(_ROUTES))


def _add_question(app: FastAPI, worker: Worker, path: str) -> None:
    kind, reply_type, answer, threaded = _QUESTIONS[path]
    fallbacks = metrics.FALLBACKS.labels(path)

    async def endpoint(request: Request) -> Response:
        question, model = questions.parse(kind, await _body(request)), worker.model
        noted: list[str] = []
        _warnings.set(noted)
        if threaded or not model.is_recommender:
            reply = await run_in_threadpool(answer, model, question)
        else:
            reply = answer(model, question)
        if reply.get("fallback"):
            fallbacks.inc()
        return _json(reply | {"warnings": list(dict.fromkeys(noted))} if noted else reply, model)

    content = {"application/json": {"schema": {"$ref": _COMPONENT.format(model=kind.__name__)}}}
    app.post(
        path,
        name=answer.__name__,
        description=answer.__doc__,
        response_model=reply_type,
        openapi_extra={"requestBody": {"required": True, "content": content}},
    )(endpoint)


async def _body(request: Request) -> bytes:
    """Read the body, and stop as soon as it is known to be past the limit."""
    most, parts, size = questions.MAX_BODY_BYTES, [], 0
    try:
        if int(request.headers.get("content-length", 0)) <= most:
            async for part in request.stream():
                parts.append(part)
                if (size := size + len(part)) > most:
                    break
            else:
                return b"".join(parts)
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short. Send it again.") from None
    raise HTTPException(
        413, f"The body is above the limit of {most / 1e6:g} MB. Split it into several requests."
    )


def _json(reply: Any, model: Model) -> Response:
    content = to_json(reply, inf_nan_mode="null")
    return Response(content, 200, {VERSION_HEADER: model.version}, "application/json")


async def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, InputError):
        return refusal(422, str(error))
    if not isinstance(error, HTTPException):  # Uvicorn logs it after this reply.
        return refusal(500, "The server failed, through no fault of the request. See its log.")
    path = request.scope["path"]
    routing = {
        404: f"There is no such route. Use one of {', '.join(_ROUTES)}.",
        405: f"{path} does not take this method. Use {'POST' if path in _QUESTIONS else 'GET'}.",
    }
    return refusal(error.status_code, routing.get(error.status_code, error.detail), error.headers)


def _keep_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    """Give the library's warnings to the client that they are about."""
    if not issubclass(category, CoembedWarning):
        log.warning("Warning: %s", message)
    else:
        _warnings.get([]).append(str(message))


@cache
def _schema(app: FastAPI, with_token: bool) -> bytes:
    """Add the questions, which FastAPI does not see, since the routes read their own bodies."""
    schema = app.openapi()
    kinds = [kind for kind, *_ in _QUESTIONS.values()]
    _, own = models_json_schema([(kind, "validation") for kind in kinds], ref_template=_COMPONENT)
    schema["components"]["schemas"] |= own["$defs"]
    if with_token:
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return to_json(schema)
