"""Who may talk to the server: a browser on this machine, at the address that was printed."""

import re
import secrets

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from shotgap._utils.http import is_from_another_site, with_safe_headers

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, since ssh may forward it from another


class Guard:
    """The token is the first step of every path, so that the page's relative addresses carry it."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope)
        answer = self._app if refusal is None else PlainTextResponse(refusal, 403)
        await answer(scope, receive, with_safe_headers(send))

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        if not _OWN_HOST.fullmatch(headers.get("host", "")):  # another site can point its own name at this machine
            return "This page answers only at 127.0.0.1 and localhost."
        if is_from_another_site(headers):
            return "This page takes no requests from other sites."
        given = scope["path"].removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(given.encode(errors="replace"), self._token.encode()):
            return "Open the whole address that shotgap label printed. It changes each time that the command starts."
        return None
