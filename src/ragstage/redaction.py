"""Keeping secrets out of what is stored and shown.

Secrets are learned from the environment, and from each command, URL and header that passes through here.
Any text loses the known secrets that could not be ordinary words. An error message is treated more strictly:
it also loses word-like secrets, pieces of secrets, and whatever has the shape of a credential.
"""

import base64
import html
import json
import os
import re
import shlex
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, quote_plus, unquote, unquote_plus

import msgspec

T = TypeVar("T")

HIDDEN = "***"
_SHORTEST_IN_MESSAGES, _PIECE, _START = 6, 8, 12
"""Lengths: of a secret at all, of a piece of one in a message, and of a cut one's start in any text."""

_CREDENTIAL = (
    r"(?:api|access|private|secret|master|subscription)[_-]?key|token|secret|pass(?:word|wd|phrase)"
    r"|authorization|cookie|credentials?|signature"
)
_CREDENTIAL_NAME = re.compile(rf"(?:{_CREDENTIAL}|_(?:pass|pwd?))_")
_KEY_NAME = re.compile(r"_(?:keys?|auth|pat|jwt|bearer|creds?|sig|dsn|webhook)_")
_ABOUT_A_SECRET = re.compile(
    r"^_pwd_$|_(?:file|path|dir|url|uri|endpoint|host|name|user|type|mode|model|sock|env|variable|header|limit)_$"
    r"|_(?:sort|cache|partition|primary|routing|input|output|memory|text|content|id|public|object)_keys?_$"
)
_WORDS = re.compile(r"(?:[A-Z]?[a-z]++|[A-Z]++)(?:[ _./-]++(?:[A-Z]?[a-z]++|[A-Z]++))*+")
_NUMBER_OR_PATH = re.compile(r"[\d.:-]{,15}|~?(?:/[a-z_.-][\w.-]{,15})++/?|localhost:\d+")
_RANDOM = re.compile(r"(?<![a-zA-Z\d])(?=[a-zA-Z]*+\d)(?=\d*+[a-zA-Z])[a-zA-Z\d]{20,}")
_REFERENCE = re.compile(r"\$\{\w+\}|\$[A-Z_]+|\*\*\*")
_CUT = re.compile(r"""\.\.\.|…|\*\*|['"]|\s*+\Z""")
_URL = re.compile(r"""(?<![\w+.-])[a-zA-Z][\w+.-]*+://[^\s"<>]*[^\s"<>'.,;:)\]}]""")
_HOST = re.compile(r"(?:[^:@]*|(?:localhost|\[[^@]*\]|\$\{\w+\}|[\w-]+(?:\.[\w-]+)+):(?:\d*|\$\{\w+\}))")
_PARAMETER = re.compile(r"(?<=[?&#;])([^=&#?;]*+)=([^&#]+)")
_PATH = re.compile(r"[^/?#]*+([^?#]*+)")
_PATH_TOKEN = re.compile(
    rf"(?<![\w-])(?=[\w-]*?(?:{_RANDOM.pattern}|[\da-f]{{8}}(?:-[\da-f]{{4}}){{3}}-[\da-f]{{12}}))[\w-]++"
)
_VENDOR_KEY = re.compile(r"(?<![\w-])(?:sk-|AIza|gh[pousr]_|github_pat_|xox[abp]-|eyJ)[\w*.-]{4,}[\w*]")
_LABELLED = re.compile(
    rf"""(?i)((?:{_CREDENTIAL}|key(?==))\\?["']?\ ?[:=]\ ?\\?["']?(?!bearer|basic)|\b(?:bearer|basic)\ )"""
    r"""((?![$<{\[(])[^\s"'\\&,;]*[^\s"'\\&,;.:)}\]])"""
)
_FAILURE = re.compile(rb'"failed"(?!:0[,}])')
_RARE_TO_COMMON = b"QXZJKVYUGOLFRNDEHBPMWCISAT/zjqx-98765432_10kvbpygfwmucldrhsnioate.,: "
_encode = msgspec.json.Encoder(enc_hook=str).encode


class _Known(NamedTuple):
    """Replaced as a whole, so that threads read it without a lock."""

    anywhere: frozenset[str] = frozenset()
    in_messages: frozenset[str] = frozenset()
    starts: frozenset[tuple[int, int, bytes]] = frozenset()
    """How each of `anywhere` begins in JSON, after its two rarest bytes, which are quicker to look for."""
    pieces: frozenset[tuple[str, int, str]] = frozenset()
    """Each with its offset in its secret."""


_known = _Known()
_environment: dict[Any, Any] = {}
_learning = threading.RLock()


def remember(secret: str, *, only_in_messages: bool = False) -> None:
    """Hides this value from now on, also where it is escaped for a URL, JSON, Python or HTML."""
    global _known
    secret = secret.strip().encode(errors="replace").decode()
    if len(secret) < _SHORTEST_IN_MESSAGES or HIDDEN in secret or _REFERENCE.fullmatch(secret):
        return
    in_json, in_url = json.dumps(secret)[1:-1], quote(secret, safe="")
    forms = {secret, in_json, in_json.replace("/", "\\/"), json.dumps(in_json)[1:-1], repr(secret)[1:-1]}
    forms |= {in_url, re.sub("%..", lambda escape: escape[0].lower(), in_url), quote(secret)}
    forms |= {quote_plus(secret), html.escape(secret)}
    with _learning:
        if only_in_messages or _is_ordinary(secret):
            _known = _known._replace(in_messages=_known.in_messages | forms)
        elif not forms <= _known.anywhere:
            _known = _Known(
                _known.anywhere | forms,
                _known.in_messages,
                _known.starts | {start for form in forms for start in _starts(form)},
                _known.pieces | {piece for form in forms for piece in _pieces(form)},
            )


def remember_headers(headers: Mapping[str, str]) -> None:
    """Remembers what a service may echo of its headers: a value, a token, a cookie or a decoded password."""
    for name, value in headers.items():
        if not is_secret_name(name):
            if not (_WORDS.fullmatch(value) or name.lower().startswith(("accept", "content-", "user-agent"))):
                remember(value, only_in_messages=not _RANDOM.search(value))
            continue
        scheme, _, token = value.strip().partition(" ")
        if "cookie" in name.lower():
            for cookie in value.split(";"):
                remember(cookie.partition("=")[2], only_in_messages=not _RANDOM.search(cookie))
        remember(token if token and scheme.isalpha() else value)
        if scheme.lower() == "basic":
            with suppress(ValueError):
                user, _, password = base64.b64decode(token).decode().partition(":")
                remember(password or user)


def is_secret_name(name: str) -> bool:
    """Whether a variable, option, header or parameter of this name holds a secret."""
    words = _as_words(name)
    return bool(_CREDENTIAL_NAME.search(words) or _KEY_NAME.search(words)) and not _ABOUT_A_SECRET.search(
        words
    )


def redact_text(text: str) -> str:
    """Any text, without the known secrets."""
    spans = []
    for secret in _current().anywhere:
        if secret[:_START] not in text:
            continue
        for start, end in _occurrences(text, secret[:_START], 0, secret):
            if end - start == len(secret) or (_CUT.match(text, end) and not _is_ordinary(text[start:end])):
                spans.append((start, end))
    return _without(text, spans) if spans else text


def redact_message(message: str) -> str:
    """An error or a log line, without anything that may be a secret. Call it before cutting the message."""
    known = _current()
    spans = [key.span() for key in _VENDOR_KEY.finditer(message) if not _is_ordinary(key[0])]
    for piece, offset, secret in known.pieces:
        if piece in message:
            for start, end in _occurrences(message, piece, offset, secret):
                is_cut = not offset and _CUT.match(message, end)
                if end - start == len(secret) or is_cut or not _is_ordinary(message[start:end]):
                    spans.append((start, end))
    for secret in known.in_messages:
        if secret in message:
            spans += [found.span() for found in re.finditer(rf"(?<!\w){re.escape(secret)}(?!\w)", message)]
    message = _URL.sub(lambda url: redact_url(url[0], learn=False), _without(message, spans))
    return _LABELLED.sub(lambda pair: pair[0] if _is_plain(pair[2]) else pair[1] + HIDDEN, message)


def redact_url(url: str, *, learn: bool = True) -> str:
    """The URL without its credentials, tokens and query values, which are remembered. `${NAME}` stays."""
    scheme, slashes, rest = url.partition("://") if "://" in url else ("", "", url)
    # A password may hold any character, so it ends at the last @, unless a host clearly came before that.
    if "@" in rest and not _HOST.fullmatch(re.split("[/?#]", rest, maxsplit=1)[0]):
        address = re.search(r"@[^@/?#]*+/[^@?]*+\?|@[^@]*+\Z", rest)
        assert address
        credentials, rest = rest[: address.start()], rest[address.start() :]
        user, _, password = credentials.partition(":")
        if not _REFERENCE.fullmatch(password or user):
            credentials = HIDDEN
            if learn:
                remember(password or user)
                remember(unquote(password or user))
                remember(base64.b64encode(unquote(f"{user}:{password}").encode(errors="replace")).decode())
        scheme, slashes = scheme + slashes, credentials

    path = _PATH.match(rest)
    assert path
    if learn:  # a tenant's id looks the same as a token, and may be part of the chunks' ids
        for token in _PATH_TOKEN.findall(path[1]):
            remember(token, only_in_messages=True)
    rest = rest[: path.start(1)] + _PATH_TOKEN.sub(HIDDEN, path[1]) + rest[path.end(1) :]

    def hidden(parameter: re.Match[str]) -> str:
        name, value = parameter.groups()
        if _REFERENCE.fullmatch(value):
            return parameter[0]
        if learn and (is_secret_name(name) or _RANDOM.search(value)):
            remember(value)
            remember(unquote_plus(value))
        return f"{name}={HIDDEN}"

    return redact_text(scheme + slashes + _PARAMETER.sub(hidden, rest))


def split_command(command: str, windows: bool = os.name == "nt") -> list[str]:
    """The words of a command line, without their quotes. On Windows, backslashes and apostrophes are text."""
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if windows:
        words.escape, words.quotes = "", '"'
    return list(words)


def redact_command(command: str) -> str:
    """The command line without its keys, which are remembered."""
    try:
        words = split_command(command)
    except ValueError:
        words = command.split()
    shown = [_redact_word(word, before) for before, word in zip(["", *words], words, strict=False)]
    if shown == words:
        return command
    return " ".join(word if re.fullmatch(r"[\w@%+=:,./*-]+", word) else shlex.quote(word) for word in shown)


def holds_secret(encoded: bytes) -> bool:
    """Whether this JSON may hold a known secret."""
    return any(
        one in encoded and other in encoded and start in encoded for one, other, start in _current().starts
    )


def may_need_redaction(encoded: bytes) -> bool:
    """A quick look at the JSON of records, which spares nearly all of them the slow walk."""
    has_failure = b'"failed"' in encoded and _FAILURE.search(encoded) is not None
    return has_failure or b'"error"' in encoded or holds_secret(encoded)


def redact(value: T) -> T:
    """Records, or JSON-like values, without secrets in any of their strings."""
    return _walk(value) if may_need_redaction(_encode(value)) else value


def encode_redacted(value: Any) -> bytes:
    encoded = _encode(value)
    return _encode(_walk(value)) if may_need_redaction(encoded) else encoded


def redact_json(encoded: bytes) -> bytes:
    if not holds_secret(encoded):
        return encoded
    try:
        return _encode(_walk(msgspec.json.decode(encoded)))
    except msgspec.DecodeError:
        return redact_text(encoded.decode(errors="replace")).encode()


def _walk(value: Any, is_message: bool = False) -> Any:
    if isinstance(value, str):
        return redact_message(value) if is_message else redact_text(value)
    if value is None or isinstance(value, int | float):
        return value
    if not (is_message or may_need_redaction(_encode(value))):
        return value
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value)
        failed = fields.get("outcome") == "error" or fields.get("status") == "failed" or fields.get("failed")
        messages = ("error", "reason") if failed else ("error",)
        return msgspec.structs.replace(value, **{k: _walk(v, k in messages) for k, v in fields.items()})
    if isinstance(value, Mapping):
        return {_walk(key): _walk(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return (tuple if isinstance(value, tuple) else list)(_walk(item) for item in value)
    return _walk(msgspec.to_builtins(value, enc_hook=str))


def _current() -> _Known:
    """The known secrets. It reads the environment again after a change, as when a pipeline loads a .env."""
    global _environment
    variables = getattr(os.environ, "_data", os.environ)  # the undecoded dict compares 50 times faster
    if variables != _environment:
        with _learning:
            seen = dict(variables)
            for name, value in os.environ.copy().items():
                if is_secret_name(name):
                    _remember_named(name, value)
                elif "@" in value and _URL.match(value):
                    _remember_password(value)
            _environment = seen
    return _known


def _remember_password(url: str) -> None:
    password = url.partition("://")[2].rpartition("@")[0].partition(":")[2]
    if not re.match(r"\d+/", password):  # a port, and a path that holds the @
        remember(password)
        remember(unquote(password))


def _remember_named(name: str, value: str) -> None:
    """Remembers a secret. If it is word-like and named only "key", it is hidden in messages alone."""
    is_doubtful = not _CREDENTIAL_NAME.search(_as_words(name)) and _is_ordinary(value, longest_words=19)
    remember(re.sub(r"(?i)^(?:bearer|basic|token) ", "", value), only_in_messages=is_doubtful)


def _redact_word(word: str, before: str) -> str:
    if re.fullmatch(r"-[a-z]*c", before) and " " in word:  # a shell's script
        return redact_command(word)
    label, name, value = _named_value(word, before)
    if label.endswith("=") and not is_secret_name(name):
        return label + _redact_word(value, name)
    if is_secret_name(name):
        if _REFERENCE.fullmatch(value.removeprefix("Bearer ")):
            return word
        _remember_named(name, value.removesuffix(";"))  # in a shell's script, that ends the assignment
        if ":" in label:
            remember_headers({name: value})
        return label + HIDDEN
    if _URL.match(word) and " " not in word:
        return redact_url(word)
    if _RANDOM.fullmatch(value):
        remember(value, only_in_messages=True)
        return label + HIDDEN
    for key in [*_VENDOR_KEY.findall(word), *(value for _, value in _LABELLED.findall(word))]:
        if not _is_plain(key):
            remember(key)
    return redact_message(word) if re.search(r"[\s:]", word) else redact_text(word)


def _named_value(word: str, before: str) -> tuple[str, str, str]:
    """The start of a command's word that is safe to show, and the name and value that the word gives."""
    if re.fullmatch(r"--?[\w.-]+|Bearer", before) and is_secret_name(before) and not word.startswith("--"):
        return "", before, word
    if before in ("-u", "--user") and ":" in word:
        user, _, password = word.partition(":")
        return f"{user}:", "password", password
    if pair := re.fullmatch(r"([\w.-]+)(?:=|:(?!//) *)(.+)", word, re.DOTALL):
        return word[: pair.start(2)], pair[1], pair[2]
    return "", "", word


def _as_words(name: str) -> str:
    return "_" + re.sub(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_") + "_"


def _is_ordinary(value: str, longest_words: int = 0) -> bool:
    """Whether a question, an answer or a document could hold this by chance."""
    if len(value) < _PIECE or _NUMBER_OR_PATH.fullmatch(value):
        return True
    if not _WORDS.fullmatch(value.strip(" _./-")):
        return False
    longest = 24 if re.search("[ ./]", value) else 11
    return len(value) <= max(longest, longest_words)


def _is_plain(value: str) -> bool:
    return _is_ordinary(value) or bool(_REFERENCE.fullmatch(value))


def _starts(secret: str) -> Iterator[tuple[int, int, bytes]]:
    for start in (_encode(secret[:_START])[1:-1], json.dumps(secret[:_START])[1:-1].encode()):
        rarest = sorted(set(start), key=_RARE_TO_COMMON.find)[:2]
        yield rarest[0], rarest[-1], start


def _pieces(secret: str) -> Iterator[tuple[str, int, str]]:
    last = len(secret) - _PIECE
    return ((secret[at : at + _PIECE], at, secret) for at in (*range(0, last, _PIECE // 2), last))


def _occurrences(text: str, piece: str, offset: int, secret: str) -> Iterator[tuple[int, int]]:
    """Each place of the piece in the text, widened as far as the text goes on like the secret."""
    at = text.find(piece)
    while at >= 0:
        origin, start, end = at - offset, at, at + len(piece)
        while start > max(origin, 0) and text[start - 1] == secret[start - 1 - origin]:
            start -= 1
        while end < min(origin + len(secret), len(text)) and text[end] == secret[end - origin]:
            end += 1
        yield start, end
        at = text.find(piece, max(at + 1, end - len(piece) + 1))


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    kept, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            kept += [text[done:start], HIDDEN]
        done = max(done, end)
    return "".join(kept) + text[done:]
