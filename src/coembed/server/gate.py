"""What every request passes through: the check of its token, and the count."""

import hmac
import os
import time
from collections.abc import Collection, Mapping

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coembed.server.metrics import count_request

OPEN_ROUTE = "/health"


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    """Return the one form that every error has."""
    return JSONResponse({"error": message}, status, headers)


class Gate:
    """ASGI middleware. It stands before the router, so no route can forget the token."""

    def __init__(self, app: ASGIApp, token: str, routes: Collection[str]) -> None:
        self._app, self._token, self._routes = app, os.fsencode(token), routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, path, app = time.perf_counter(), scope["path"], self._app

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = path if path in self._routes else "other"
                count_request(route, message["status"], time.perf_counter() - began)
            await send(message)

        if self._token and path != OPEN_ROUTE and not self._has_token(scope):
            message = "The token is missing or wrong. Send the header Authorization: Bearer TOKEN."
            app = refusal(401, message, {"WWW-Authenticate": "Bearer"})
        await app(scope, receive, counting)

    def _has_token(self, scope: Scope) -> bool:
        scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        return hmac.compare_digest(token.strip(), self._token) and scheme.lower() == b"bearer"
