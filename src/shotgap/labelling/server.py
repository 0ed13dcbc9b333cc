"""Serving the page on loopback, while the pool is embedded beside it."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from threading import Thread

import uvicorn

from shotgap._utils.messages import InputError, option, require
from shotgap.labelling.labeller import Labeller
from shotgap.labelling.routes import application

_LOOPBACK = "127.0.0.1"


def listen(port: int) -> socket.socket:
    """Port 0 is any free one."""
    require(0 <= port <= 65535, f"{option('port', port)} is out of range. Use 1024 to 65535, or leave it out.")
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = error.strerror.partition(" (")[0] if error.strerror else error
        raise InputError(
            f"Port {port} cannot be used ({cause}). Choose another {option('port')}, or leave it out for a free one."
        ) from error


@contextmanager
def serving(labeller: Labeller, listener: socket.socket) -> Iterator[str]:
    """Yield the page's address. On leaving, requests that have begun are finished."""
    token = secrets.token_urlsafe(16)
    settings = uvicorn.Config(
        application(labeller, token),
        log_level="warning",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
    )
    server = uvicorn.Server(settings)
    # Each has this thread's context, so that messages spell options as the user does.
    threads = [
        Thread(target=copy_context().run, args=(server.run, [listener]), daemon=True),
        Thread(target=copy_context().run, args=(labeller.embed,), daemon=True),
    ]
    address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{token}/"
    for thread in threads:
        thread.start()
    try:
        yield address
    finally:
        server.should_exit = True
        labeller.stopping.set()
        for thread in threads:
            thread.join()
