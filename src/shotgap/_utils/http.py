"""What both servers need: a socket, a thread to run on, and the rule that keeps other sites' pages out."""

import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from threading import Thread

import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import FileResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Send

from shotgap._utils.messages import InputError, option, require

LOOPBACK = "127.0.0.1"

_LOOPBACK_HOST = re.compile(r"(127(\.\d+){3}|localhost|\[::1\])(:\d+)?")  # any port, since ssh may forward it
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def listen(port: int, host: str = LOOPBACK) -> socket.socket:
    """Port 0 is any free one."""
    require(0 <= port <= 65535, f"{option('port', port)} is out of range. Use 1024 to 65535, or 0 for a free one.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = error.strerror.partition(" (")[0] if error.strerror else error
        raise InputError(
            f"Port {port} of {host} cannot be used ({cause}). Choose another {option('port')}, or 0 for a free one."
        ) from error
    # Connections inherit it. Without it, a body waits 40 ms for the client to acknowledge the headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def running(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """On leaving, requests that have begun are finished."""
    settings = uvicorn.Config(
        app, lifespan="off", ws="none", proxy_headers=False, log_level="warning", log_config=None, access_log=False
    )
    server = uvicorn.Server(settings)
    # It has this thread's context, so that messages spell options as the user does.
    thread = Thread(target=copy_context().run, args=(server.run, [listener]), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def is_loopback(host: str) -> bool:
    """As a Host header spells it. Another site can point its own name at this machine."""
    return bool(_LOOPBACK_HOST.fullmatch(host))


def is_from_another_site(headers: Headers, *other_schemes: str) -> bool:
    own = [f"{scheme}://{headers.get('host')}" for scheme in ("http", *other_schemes)]
    return headers.get("origin", own[0]) not in own


def with_safe_headers(send: Send, *directives: str) -> Send:
    headers = _HEADERS | {"Content-Security-Policy": "; ".join([_POLICY, *directives])}

    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(headers)
        await send(message)

    return sending


def file_routes(folder: Path) -> list[Route]:
    """The types are given, since Windows' registry may call JavaScript plain text."""

    def route(file: Path) -> Route:
        path = "/" if file.name == "index.html" else f"/{file.name}"
        return Route(path, lambda _: FileResponse(file, media_type=_TYPES[file.suffix]))

    return [route(file) for file in folder.iterdir() if file.suffix in _TYPES]
