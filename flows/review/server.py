"""Serving the app on loopback, to the holder of its token alone."""

import contextlib
import secrets
import socket
import sys
import threading
import webbrowser

import uvicorn
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp

from catalogs.selection.table import ClipTable
from catalogs.store.reader import open_output
from configs.reviewing import ReviewSettings
from flows.review.api import build_api
from flows.review.session import Review, ReviewError

HOST = "127.0.0.1"
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Gate(BaseHTTPMiddleware):
    """The token is no cookie, which a browser would also send to every other port of the host.

    A ticket is exchanged for it once. Other users can read a browser's command line.
    """

    def __init__(self, app: ASGIApp) -> None:
        super().__init__(app)
        self.token = secrets.token_urlsafe(24)
        self.ticket: str | None = secrets.token_urlsafe(24)

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        host, query = request.headers.get("host", ""), request.query_params
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        name, _, port = host.partition(":")  # A tunnel may have another port.
        if name not in (HOST, "localhost") or not (port or "80").isdecimal():
            response = _refusal("This app answers only at 127.0.0.1 and localhost.")
        elif request.headers.get("origin") not in (None, f"http://{host}"):
            response = _refusal("This app answers only its own page.")
        elif _is_same(query.get("ticket", ""), self.ticket):
            self.ticket, response = None, RedirectResponse(f"/?token={self.token}", 303)
        elif not _is_same(bearer or query.get("token", ""), self.token):
            response = _refusal("Open the address that `speechwash review` printed, token and all.")
        else:
            response = await call_next(request)
        response.headers.update(_HEADERS)
        return response


def _is_same(given: str, secret: str | None) -> bool:
    return secret is not None and secrets.compare_digest(given.encode(), secret.encode())


def _refusal(why: str) -> Response:
    return PlainTextResponse(why, 403)


class ReviewServer:
    """It accepts connections from the start, and answers them once it runs."""

    def __init__(self, review: Review, port: int = 0) -> None:
        try:
            self._listener = socket.create_server((HOST, port))
        except OSError as error:
            raise ReviewError(f"Cannot listen on port {port}: {error.strerror}.") from None
        gate, address = Gate(build_api(review)), f"http://{HOST}:{self._listener.getsockname()[1]}"
        self.url = f"{address}/?token={gate.token}"
        self.url_for_once = f"{address}/?ticket={gate.ticket}"
        config = uvicorn.Config(
            gate, log_level="error", lifespan="off", ws="none", proxy_headers=False
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        with self._listener:
            self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True


def serve(out: str, settings: ReviewSettings) -> None:
    """Until Ctrl-C."""
    with ClipTable(open_output(out)) as table:
        server = ReviewServer(Review(table, settings.device), settings.port)
        print(f"Review at {server.url}")
        print("Decisions are saved as you make them. Ctrl-C stops.", flush=True)
        if settings.browser and sys.stdout.isatty():  # Some return only when they are closed.
            threading.Thread(
                target=webbrowser.open, args=[server.url_for_once], daemon=True
            ).start()
        with contextlib.suppress(KeyboardInterrupt):
            server.run()
