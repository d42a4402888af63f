"""Sends a run to a shared `ragstage serve`."""

import gzip

import httpx2
import msgspec

from ragstage.errors import InputError, RagstageError
from ragstage.formats.run_file import encode_run
from ragstage.records.run import Run
from ragstage.redaction import remember_headers
from ragstage.reports.wording import snippet
from ragstage.sharing.records import MOST_RUN_BYTES, PATH, TOO_LARGE, ImportedRun
from ragstage.text.headers import UNSENDABLE, first_unsendable
from ragstage.text.hosts import is_loopback, proxy_exemptions

_TIMEOUT = httpx2.Timeout(600, connect=20)


class _Refusal(msgspec.Struct):
    error: str


def push_run(run: Run, to: str, token: str | None, *, details: bool, allow_http: bool) -> ImportedRun:
    """Posts the run. A redirect is not followed, so the run and the token go to `to` alone."""
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    if token := (token or "").strip():
        headers["Authorization"] = f"Bearer {token}"
    remember_headers(headers)
    if first_unsendable(headers):
        raise InputError(f"The token {UNSENDABLE}. Check RAGSTAGE_TOKEN.")
    url = _receiver_at(to, allow_http)
    if len(body := encode_run(run, details=details)) > MOST_RUN_BYTES:
        raise InputError(TOO_LARGE)
    try:
        with httpx2.Client(timeout=_TIMEOUT, mounts=proxy_exemptions(url.host)) as client:
            reply = client.post(url, content=gzip.compress(body, 3), headers=headers)
    except httpx2.HTTPError as error:
        raise RagstageError(
            f"The run did not reach {to}: {str(error) or type(error).__name__}. Check that 'ragstage serve' "
            "runs there, and push again."
        ) from None
    try:
        return msgspec.json.decode(reply.content if reply.is_success else b"", type=ImportedRun)
    except (ValueError, RecursionError):
        raise InputError(f"{to} did not take the run (HTTP {reply.status_code}). {_cause(reply)}") from None


def _receiver_at(to: str, allow_http: bool) -> httpx2.URL:
    try:
        url = httpx2.URL(to.strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise InputError(
            "--to takes the address of a 'ragstage serve', such as https://ragstage.example.com, with no "
            "password or query. The token goes in RAGSTAGE_TOKEN."
        )
    if url.scheme == "http" and not (allow_http or is_loopback(url.host)):
        raise InputError(
            f"Over plain HTTP, anyone on the way to {url.host} could read the token and the run. Nothing was "
            "sent. Use https://, or give --allow-http on a network that you trust."
        )
    return url.copy_with(path=url.path.rstrip("/") + PATH, fragment=None)


def _cause(reply: httpx2.Response) -> str:
    if reply.status_code == httpx2.codes.UNAUTHORIZED:
        return "Set RAGSTAGE_TOKEN to that server's token."
    if reply.is_redirect:
        return f"It sends on to {snippet(reply.headers.get('location', ''), 200)}. Give the final address."
    if reply.is_success or reply.status_code in (httpx2.codes.NOT_FOUND, httpx2.codes.METHOD_NOT_ALLOWED):
        return "Give the address that 'ragstage serve' prints, and check that its ragstage is up to date."
    try:
        return snippet(msgspec.json.decode(reply.content, type=_Refusal).error, 500)
    except (ValueError, RecursionError):
        return snippet(reply.text, 200)
