"""Serving the page on loopback, while the pool is embedded beside it."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from threading import Thread

from shotgap._utils.http import address_of, running
from shotgap.labelling.labeller import Labeller
from shotgap.labelling.routes import application


@contextmanager
def serving(labeller: Labeller, listener: socket.socket) -> Iterator[str]:
    """Yield the page's address. On leaving, requests that have begun are finished."""
    token, embedding = secrets.token_urlsafe(16), Thread(target=copy_context().run, args=(labeller.embed,), daemon=True)
    with running(application(labeller, token), listener):
        embedding.start()
        try:
            yield f"{address_of(listener)}/{token}/"
        finally:
            labeller.stopping.set()
    embedding.join()
