"""Who may ask, and how much. Each refusal comes before the body is read."""

import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shotgap._utils.http import is_from_another_site, is_loopback, with_safe_headers

MOST_UNDER_WAY = 64  # requests with a body. With the largest body, that bounds the memory.

_SHOWS_UPLOADS = "img-src 'self' blob:"
_NEED_THE_TOKEN = ("/predict", "/model")


def refusal(error: HTTPException) -> JSONResponse:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


@dataclass
class Guard:
    app: ASGIApp
    token: str | None
    most_bytes: int
    under_way: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        send, has_body, received = with_safe_headers(send, _SHOWS_UPLOADS), scope["method"] == "POST", 0

        async def counting() -> Message:
            """A body in chunks does not say how long it is."""
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        try:
            self._check(scope, has_body)
        except HTTPException as error:
            return await refusal(error)(scope, receive, send)
        self.under_way += has_body
        try:
            await self.app(scope, counting, send)
        finally:
            self.under_way -= has_body

    def _check(self, scope: Scope, has_body: bool) -> None:
        headers = Headers(scope=scope)
        if self.token is None and not is_loopback(headers.get("host", "")):
            raise HTTPException(403, "Without a token, this server answers only at 127.0.0.1 and localhost.")
        if is_from_another_site(headers, "https"):  # as behind a proxy
            raise HTTPException(403, "This server takes no requests from other sites' pages.")
        if self.token is not None and scope["path"].startswith(_NEED_THE_TOKEN):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode("latin-1"), self.token.encode()):
                raise HTTPException(
                    401, "Send the token as Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"}
                )
        self._check_size(int(headers.get("content-length", 0)))
        if has_body and self.under_way >= MOST_UNDER_WAY:
            raise HTTPException(503, f"{MOST_UNDER_WAY} requests are under way. Try again.", {"Retry-After": "1"})

    def _check_size(self, size: int) -> None:
        if size > self.most_bytes:
            raise HTTPException(413, f"A body can have {self.most_bytes / 1e6:g} MB at most.")
