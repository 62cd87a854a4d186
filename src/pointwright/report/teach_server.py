"""The server of the page of `teach`. It listens on loopback, and answers only at a secret address.

It serves no files: each route is a method of `TeachView`, and one worker thread runs them in turn.
"""

import asyncio
import logging
import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from pointwright.errors import PointwrightError, UsageError
from pointwright.options import spell_flags
from pointwright.report.teach_view import TeachView

log = logging.getLogger("pointwright")

_LOOPBACK = "127.0.0.1"
_SECRET_BYTES = 24
_BYTES_PER_POINT = 4
_MAX_NUMBER_DIGITS = 18
_FORBIDDEN = "Open the address that `pointwright teach` has printed. It is new at each start."
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class PageAddresses(NamedTuple):
    """The addresses of a page that is being served."""

    page: str
    launch: str
    """Leads to `page`, once. It is for a browser's command line, which other users can read."""


@contextmanager
def serve_page(view: TeachView, port: int) -> Iterator[PageAddresses]:
    """Serve the page from other threads inside the block. Port 0 stands for any free port.

    At the end, the requests that have arrived are still carried out and answered.
    """
    with _listen(port) as listener, ThreadPoolExecutor(1, "pointwright-teach") as worker:
        routes = _TeachRoutes(view, worker, listener.getsockname()[1])
        config = uvicorn.Config(
            Starlette(routes=[Route("/{path:path}", routes.respond, methods=["GET", "POST"])]),
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,  # The host program's logging stays as it is.
            access_log=False,  # It would hold the secret.
            proxy_headers=False,
            server_header=False,
            headers=list(_HEADERS.items()),
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield routes.addresses
        finally:
            server.should_exit = True
            if view.is_saving:
                log.info("Finishing the save first.")
            thread.join()


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise PointwrightError(
            f"cannot listen on port {port}: {reason}; give another `port=`, or none"
        ) from error
    # Connections inherit this. Without it, a small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


class _TeachRoutes:
    """Checks each request, and passes it to the view on the worker thread."""

    def __init__(self, view: TeachView, worker: ThreadPoolExecutor, port: int) -> None:
        self._view, self._worker = view, worker
        self._secret = secrets.token_hex(_SECRET_BYTES)
        self._ticket: str | None = secrets.token_hex(_SECRET_BYTES)
        self._hosts = {f"{_LOOPBACK}:{port}", f"localhost:{port}"}
        root = f"http://{_LOOPBACK}:{port}"
        self.addresses = PageAddresses(f"{root}/{self._secret}/", f"{root}/{self._ticket}")

    async def respond(self, request: Request) -> Response:
        """Answer any request. An error is one line of plain text."""
        self._check_sender(request)
        given, slash, action = request.path_params["path"].partition("/")
        if self._ticket and _is_same_secret(given, self._ticket):
            self._ticket = None
        elif not _is_same_secret(given, self._secret):
            raise HTTPException(403, _FORBIDDEN)
        elif slash:
            return await self._carry_out(request, action)
        return RedirectResponse(f"/{self._secret}/", 303)

    def _check_sender(self, request: Request) -> None:
        """Refuse other sites' pages, also where DNS rebinding has given them our address."""
        host = request.headers.get("host")
        own_origin = f"http://{host}"
        if host not in self._hosts or request.headers.get("origin", own_origin) != own_origin:
            raise HTTPException(403, _FORBIDDEN)

    async def _carry_out(self, request: Request, action: str) -> Response:
        try:
            scan = _get_number(request, "scan") or 0
            if request.method == "POST":
                body = await _read_body(request, _BYTES_PER_POINT * self._view.most_points)
                work = self._choose_change(request, action, scan, body)
            else:
                work = self._choose_question(request, action, scan)
            content = await asyncio.wrap_future(self._worker.submit(work))
        except PointwrightError as error:
            text = spell_flags(str(error)).encode(errors="replace")
            return PlainTextResponse(text, 400 if isinstance(error, UsageError) else 409)
        except MemoryError:
            return PlainTextResponse("there is not enough memory for this", 507)
        return Response(content, media_type="application/octet-stream" if action else "text/html")

    def _choose_question(self, request: Request, action: str, scan: int) -> Callable[[], bytes]:
        view, known = self._view, _get_number(request, "known")
        if action in ("labels", "unsure"):
            self._require_prepared()
        questions = {
            "": lambda: view.render(scan).encode(errors="replace"),
            "points": lambda: view.pack_points(scan),
            "state": lambda: view.pack_state(scan, known),
            "labels": lambda: view.pack_labels(scan),
            "unsure": view.pack_unsure,
        }
        if action not in questions:
            raise HTTPException(404)
        return questions[action]

    def _choose_change(
        self, request: Request, action: str, scan: int, body: bytes
    ) -> Callable[[], bytes]:
        view, session = self._view, self._view.session
        if action == "save":
            self._require_prepared()
            return view.save
        name, new_name = (request.query_params.get(key, "") for key in ("name", "to"))
        changes: dict[str, Callable[[], object]] = {
            "mark": lambda: view.mark(scan, body, name),
            "unmark": lambda: view.mark(scan, body, None),
            "add": lambda: session.add_class(name),
            "rename": lambda: session.rename_class(name, new_name),
            "remove": lambda: session.remove_class(name),
            "undo": session.undo,
        }
        if action not in changes:
            raise HTTPException(404)

        def change_and_report() -> bytes:
            view.get_display(scan)  # A wrong scan is refused before anything has changed.
            changes[action]()
            return view.pack_state(scan)

        return change_and_report

    def _require_prepared(self) -> None:
        if not self._view.is_prepared:
            raise PointwrightError("the scans are still being studied; try again in a moment")


def _is_same_secret(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


def _get_number(request: Request, key: str) -> int | None:
    """Return a whole number from the query, or None if the key is absent."""
    text = request.query_params.get(key)
    if text is not None and not (text.isdecimal() and len(text) <= _MAX_NUMBER_DIGITS):
        raise UsageError(f"{key} must be a whole number")
    return None if text is None else int(text)


async def _read_body(request: Request, most_bytes: int) -> bytes:
    """Return the body, or refuse it as soon as it has grown too long."""
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > most_bytes:
                raise HTTPException(413, "the request is too large")
    except ClientDisconnect:
        raise HTTPException(400, "the request is not whole") from None
    return bytes(body)
