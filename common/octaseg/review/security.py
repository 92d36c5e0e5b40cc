"""The checks that keep other users and other web pages from reaching a study."""

import secrets
from dataclasses import dataclass, field

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"
MAX_BODY_BYTES = 2_000_000
RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def build_content_security_policy(nonce: str) -> str:
    """Only the page's own scripts run, and they can reach only this server."""
    return (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src blob: data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'"
    )


@dataclass(frozen=True)
class Access:
    port: int
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32))

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/?token={self.token}"

    @property
    def cookie_name(self) -> str:
        return f"octaseg_{self.port}"  # cookies are shared among the ports of a host

    def is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), self.token.encode())


class AccessMiddleware:
    """The launch URL's token becomes a cookie. A script can send it as `Authorization: Bearer TOKEN` instead."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        await (self._intercept(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        access, headers = self._access, request.headers
        host, origin = headers.get("host", ""), headers.get("origin")
        if host not in (f"{HOST}:{access.port}", f"localhost:{access.port}"):
            return PlainTextResponse("The Host header is not this server's address.", 403)
        has_bearer_token = access.is_token(headers.get("authorization", "").removeprefix("Bearer "))
        if origin != f"http://{host}" and (origin is not None or not (request.method == "GET" or has_bearer_token)):
            return PlainTextResponse("The Origin header is not this server's address.", 403)
        if (request.method, request.url.path) == ("GET", "/") and access.is_token(
            request.query_params.get("token", "")
        ):
            response = RedirectResponse("/", 303)
            response.set_cookie(access.cookie_name, access.token, httponly=True, samesite="strict")
            return response
        if not (has_bearer_token or access.is_token(request.cookies.get(access.cookie_name, ""))):
            return PlainTextResponse(
                "Open the address that `octaseg review` printed; it changes with each launch.", 401
            )
        length = headers.get("content-length", "")
        if request.method != "GET" and not (length.isdecimal() and int(length) <= MAX_BODY_BYTES):
            return PlainTextResponse(f"Content-Length must be at most {MAX_BODY_BYTES}.", 413)
        return None
