"""Who may reach the app, and what its pages may do."""

import hmac
import socket
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ragstage.errors import InputError
from ragstage.pages.responses import action, json, page, problem
from ragstage.records.base import Record

SHORTEST_TOKEN = 16
_MAKE_TOKEN = 'export RAGSTAGE_TOKEN=$(python -c "import secrets; print(secrets.token_urlsafe())")'
_SIGN_IN = "/sign-in"
_ASSETS = ("/static/", "/shared/")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    """The address that the server listens on."""
    token: str | None = None
    names: tuple[str, ...] = ()
    """Other host names under which it is reached."""

    def __post_init__(self) -> None:
        if self.token is None and (self.names or not _is_loopback(self.host)):
            cause = f"--allow-host {self.names[0]}" if self.names else f"--host {self.host}"
            raise InputError(
                f"{cause} opens your questions, documents and labels to other machines, so it needs a token. "
                f"Make one:\n  {_MAKE_TOKEN}"
            )
        if self.token is not None and not (len(self.token) >= SHORTEST_TOKEN and self.token.isascii()):
            raise InputError(
                f"The token needs {SHORTEST_TOKEN} ASCII characters or more. Make one:\n  {_MAKE_TOKEN}"
            )

    def answers_to(self, host_header: str) -> bool:
        """Checks the Host header. Another site can point its own name at this machine, but not an address."""
        name = _host_name(host_header)
        if _is_loopback(name) or name in self._known_names:
            return True
        return _address(name) is not None and not _is_loopback(self.host)

    def admits(self, request: Request) -> bool:
        if self.token is None:
            return True
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        name, value = self.cookie
        return _same(request.cookies.get(name, ""), value) or (
            scheme.lower() == "bearer" and _same(token.strip(), self.token)
        )

    @cached_property
    def cookie(self) -> tuple[str, str]:
        """The cookie's name and value, which hide the token. Two servers on one host get two names."""
        name, value = (
            hmac.digest((self.token or "").encode(), use, "sha256").hex() for use in (b"name", b"value")
        )
        return f"ragstage-{name[:8]}", value

    @cached_property
    def _known_names(self) -> set[str]:
        own = () if _is_loopback(self.host) else (self.host, socket.gethostname())
        return set(map(_host_name, (*own, *self.names))) - {""}


class Guard:
    """Checks the host, origin and token of every request, and adds the security headers."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if scope["path"].startswith(_ASSETS) else "no-store"
            await send(message)

        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._access.answers_to(host):
            return PlainTextResponse(
                f"This server does not answer to '{host}'. If that name is yours, start it with "
                "--allow-host NAME.",
                400,
            )
        if origin is not None and origin.lower() not in (f"http://{host.lower()}", f"https://{host.lower()}"):
            return PlainTextResponse("Requests from the pages of another site are refused.", 403)
        path = request.scope["path"]
        if path == _SIGN_IN or path.startswith(_ASSETS) or self._access.admits(request):
            return None
        if "text/html" in request.headers.get("accept", ""):
            refusal = page(request, "sign_in.html", status=401)
        else:
            refusal = problem(request, 401, "Sign in, or send the token as 'Authorization: Bearer TOKEN'.")
        refusal.headers["WWW-Authenticate"] = "Bearer"
        return refusal


class _SignIn(Record, frozen=True):
    token: str


def session_routes(access: Access) -> list[Route]:
    def sign_in(request: Request, sent: _SignIn) -> Response:
        if access.token is None or not _same(sent.token.strip(), access.token):
            raise HTTPException(401, "That is not this server's token.")
        response = json({})
        over_tls = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(*access.cookie, httponly=True, samesite="lax", secure=over_tls)
        return response

    def sign_out(request: Request, _: Record) -> Response:
        response = json({})
        for name in (access.cookie[0], "rater"):
            response.delete_cookie(name)
        return response

    return [action(_SIGN_IN, _SignIn, sign_in), action("/sign-out", Record, sign_out)]


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


def _host_name(authority: str) -> str:
    try:
        return "" if "@" in authority else urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return name.lower() == "localhost" if address is None else address.is_loopback
