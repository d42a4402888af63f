"""Run files: JSON with one metric, and one case, to a line, so that a diff shows what changed."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.formats.reading import read_text
from ragstage.records.decoding import decode_run
from ragstage.records.run import NEWEST_RUN_FORMAT, CaseResult, Run, skimmed

_encode = msgspec.json.Encoder(enc_hook=str).encode


class _Versioned(msgspec.Struct):
    format: int


def encode_run(run: Run, *, details: bool = False) -> bytes:
    header = msgspec.to_builtins(replace(run, cases=[]), enc_hook=str)
    del header["cases"]
    fields = [
        _member(name, _lines(b"{}", (_member(key, _encode(item)) for key, item in value.items())))
        if name in ("metrics", "stages", "tags", "origins")
        else _member(name, _encode(value))
        for name, value in header.items()
    ]
    cases = map(_encode, run.cases if details else map(CaseResult.without_details, skimmed(run).cases))
    return _lines(b"{}", [*fields, _member("cases", _lines(b"[]", cases))]) + b"\n"


def read_run(path: Path) -> Run:
    return parse_run(read_text(path, unicode_only=True), str(path))


def parse_run(content: bytes | str, name: str) -> Run:
    try:
        version = msgspec.json.decode(content, type=_Versioned).format
        if version > NEWEST_RUN_FORMAT:
            raise InputError(
                f"{name} is a run file of format {version}, from a newer ragstage. This one reads "
                f"up to format {NEWEST_RUN_FORMAT}, and has left the file as it is. Upgrade ragstage."
            )
        return decode_run(content)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(
            f"{name} is not a run file: {error}. 'ragstage run --out FILE' writes one."
        ) from None


def _member(name: str, value: bytes) -> bytes:
    return _encode(name) + b": " + value


def _lines(brackets: bytes, items: Iterable[bytes]) -> bytes:
    body = b",\n".join(items)
    return b"%b\n%b\n%b" % (brackets[:1], body, brackets[1:]) if body else brackets
