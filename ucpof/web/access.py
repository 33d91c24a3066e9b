"""Who may use the page: a browser on this machine that has the key from the command's link."""

import hmac
import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ucpof.system.addresses import is_loopback

MAX_BODY_BYTES = 4 * 2**20
UPLOAD = "/api/file"
_HOST = re.compile(r"(?:\[(.+)\]|([\w.-]+))(?::\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def new_key() -> str:
    return secrets.token_urlsafe(24)


class Access:
    """The key comes in a header. A cookie would also go to every other port of this machine."""

    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app, self._expected = app, f"Bearer {key}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(scope["path"], Headers(scope=scope))
        app = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        """Another site can reach loopback through the browser, but cannot hide its own name."""
        found = _HOST.fullmatch(host := headers.get("host", ""))
        if not (found and is_loopback(found[1] or found[2])):
            return 403, "The page answers only under 127.0.0.1 or localhost."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "The page takes no requests from another page."
        if not path.startswith("/api/"):
            return None
        if not hmac.compare_digest(headers.get("authorization", "").encode(), self._expected):
            return 401, "Open the link that “ucpof ui” printed. It has a new key each time that it starts."
        if "transfer-encoding" in headers:
            return 411, "A request must say how long it is."
        if path != UPLOAD and int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"The request is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB."
        return None
