"""Who may ask, and how much."""

import hmac
import ipaddress
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 8_000_000
PUBLIC_PATHS = ("/", "/page.js", "/page.css")  # they hold no data, and ask for the key
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def error_response(status: int, message: str) -> JSONResponse:
    """In OpenAI's shape, so that its clients show the message."""
    body = {"error": {"message": message.encode(errors="replace").decode(), "type": "invalid_request_error"}}
    return JSONResponse(body, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


class Guard:
    """Without a key, only requests addressed to loopback pass: a web page can point its own name at 127.0.0.1."""

    def __init__(self, app: ASGIApp, api_key: str | None) -> None:
        self._app, self._key = app, api_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        received = 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, f"The request is over the limit of {MAX_BODY_BYTES:,} bytes.")
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, limited, with_headers)

    def _refusal(self, scope: Scope) -> Any:
        headers = Headers(scope=scope)
        if self._key:
            offered = headers.get("authorization", "").encode("latin-1")
            if scope["path"] in PUBLIC_PATHS or hmac.compare_digest(offered, f"Bearer {self._key}".encode()):
                return None
            return error_response(401, "Send the API key as 'Authorization: Bearer KEY'.")
        try:
            host = urlsplit(f"//{headers.get('host', '')}").hostname or ""
        except ValueError:
            host = ""
        return None if is_loopback(host) else error_response(403, "This server answers only to localhost.")
