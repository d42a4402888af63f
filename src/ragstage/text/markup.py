"""Turns Markdown, HTML, tables and JSON into the plain sentences that a language model was trained on."""

import csv
import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from ragstage.text.quantities import CURRENCIES, DIGIT_SPACES, UNITS
from ragstage.text.sentences import FENCE, LIST_MARKER, Sentence, split_sentences

_INLINE = (
    (re.compile(r"!?\[([^\[\]]+)\]\([^()\s]*\)"), r"\1"),
    (re.compile(r"\*{2,3}|`+|~~|(?<!\w)__|__(?!\w)"), ""),
    (re.compile(r"(?<!\w)([*_])(?=\S)([^*_]+)\1(?!\w)"), r"\2"),
    (re.compile(rf"(?!(?<=\d)[{DIGIT_SPACES}]\d{{3}})\s+"), " "),
)
_HTML = (
    (re.compile(r"(?:(?<!\s)\s++)?<tr\b[^<>]*>\s*", re.IGNORECASE), "\n| "),
    (re.compile(r"</t[dh]>\s*", re.IGNORECASE), " | "),
    (re.compile(r"</(?:p|div|li|h\d|table|caption)>|<br ?/?>", re.IGNORECASE), "\n\n"),
    (
        re.compile(
            r"</?(?:p|div|li|[uo]l|h\d|t[dhr]|table|caption|tbody|thead|span|a|b|i|em|strong)\b[^<>]*>"
        ),
        "",
    ),
)
_RULE = re.compile(r"[\s|:=_*+-]*")
_HEADING = re.compile(r"#{1,6}\s.*|\*\*[^*]+[^*.!?]\*\*:?")
# Prose has a space after its commas, and CSV has none.
_CSV_LINES = re.compile(
    r"(?m)(?:^(?=.*?[^\d\s],\S|.*?\d,[^\d\s]|[\d.-]+(?:,[\d.-]*)+$)[^|=;\n]*(?:\n|\Z)){2,}"
)
_SEMICOLON_LINES = re.compile(r"(?m)(?:^[^;=|\n]++(?:;[^\s;=|][^;=|\n]*+)++(?:\n|\Z)){2,}")
_FIGURE = re.compile(rf"(?!(?:19|20)\d\d$)[{CURRENCIES}(-]*\d[\d.,]*[%)]?")
_UNIT_NAMES = frozenset(("usd", "eur", "gbp", "percent", *UNITS))
_NAMES_NO_AMOUNT = re.compile(r"(?i)\b(?:per \w+|[ap]m|second|minute|min|hour|day|week|month|year)$")
_DEEPEST = 20


class PlainLine(NamedTuple):
    """A sentence, a list item, a table row or a field of a record."""

    plain: str
    source: Sentence
    kind: str
    """One of prose, item, heading, row, field and code."""
    lead: int | None = None
    """The index of the line that it stands under: a heading, the start of its list, or its record's name."""


def strip_inline(text: str) -> str:
    marker = LIST_MARKER.match(text)
    return _without_markup(text[marker.end() :] if marker else text)


def _without_markup(text: str) -> str:
    for pattern, replacement in _INLINE:
        text = pattern.sub(replacement, text)
    return text.strip()


def document_lines(text: str) -> list[PlainLine]:
    """Splits Markdown, HTML, CSV or JSON into plain lines. Their offsets do not refer to `text`."""
    if text.lstrip().startswith(("{", "[")):
        records = _json_values(text)
        if records is not None:
            lines: list[PlainLine] = []
            _add_fields(records, (), None, lines)
            return lines
    if "</" in text:
        for pattern, replacement in _HTML:
            text = pattern.sub(replacement, text)
        text = html.unescape(text)
    text = re.sub(r"(?m)^(\S[^\t\n]*\t\S.*)$", lambda row: _with_bars(row[0].split("\t")), text)
    text = _SEMICOLON_LINES.sub(lambda lines: _from_csv(lines, ";"), text)
    return markdown_lines(_CSV_LINES.sub(_from_csv, text))


def markdown_lines(text: str) -> list[PlainLine]:
    lines: list[PlainLine] = []
    heading = introduction = None
    header: list[str] | None = None
    in_code = False
    sentences = split_sentences(text)
    for sentence, following in zip(sentences, [*sentences[1:], None], strict=False):
        if FENCE.match(sentence.text) and sentence.text.count("```") < 2:
            in_code = not in_code
        elif in_code:
            lines.append(PlainLine(sentence.text, sentence, "code", heading))
        elif _RULE.fullmatch(sentence.text):
            continue
        elif cells := _cells(sentence.text):
            has_figures = cells[1:] and all(map(_FIGURE.fullmatch, cells[1:]))
            is_ruled = following and _RULE.fullmatch(following.text)
            if header is None and following and "|" in following.text and (is_ruled or not has_figures):
                header = cells
            else:
                header = header or []
                lines.append(PlainLine(_row(header, cells), sentence, "row", introduction or heading))
        elif _HEADING.fullmatch(sentence.text):
            header, heading, introduction = None, len(lines), None
            lines.append(PlainLine(strip_inline(sentence.text), sentence, "heading"))
        else:
            header, plain = None, strip_inline(sentence.text)
            kind = "item" if LIST_MARKER.match(sentence.text) else "prose"
            lead = introduction if kind == "item" and introduction is not None else heading
            if plain.endswith(":"):
                introduction = len(lines)
            lines.append(PlainLine(plain, sentence, kind, lead))
    return lines


def _with_bars(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _from_csv(lines: re.Match[str], separator: str = ",") -> str:
    """The lines as a Markdown table, if each has the same number of cells."""
    with suppress(csv.Error):
        rows = list(csv.reader(lines[0].splitlines(), delimiter=separator))
        if len(set(map(len, rows))) == 1:
            return "".join(f"\n{_with_bars(row)}" for row in rows) + "\n\n"
    return lines[0]


def _cells(text: str) -> list[str]:
    if not (text.startswith("|") and text.endswith("|")) and text.count(" | ") < 2:
        return []
    # No cell starts a list: "(45)" is a figure. A dash alone marks an empty one.
    cells = map(_without_markup, text.strip("|").split("|"))
    return ["" if cell in ("-", "–") else cell for cell in cells]


def _row(header: list[str], cells: list[str]) -> str:
    if len(header) != len(cells) or len(cells) < 2:
        return ", ".join(filter(None, cells)) + "."
    names = [_spaced(name) if "_" in name else name for name in header]
    facts = [_fact(name, cell) for name, cell in zip(names[1:], cells[1:], strict=True) if cell]
    return f"For {f'{names[0].lower()} {cells[0]}'.strip()}, the {', '.join(facts)}."


def _fact(name: str, value: str) -> str:
    """A unit that ends the name goes to the number: "the fee is 175 gbp", and not "the fee gbp is 175"."""
    rest, _, unit = name.rpartition(" ")
    is_unit = unit.lower().removesuffix("s") in _UNIT_NAMES and not _NAMES_NO_AMOUNT.search(name)
    is_measured = rest and is_unit and re.fullmatch(r"-?[\d.,]+", value)
    return f"{rest} is {value} {unit}" if is_measured else f"{name} is {value}"


def _json_values(text: str) -> object | None:
    """Parses JSON, or JSON Lines as a list. Returns None for any other text."""
    for candidate in (text, "[" + ",".join(filter(str.strip, text.splitlines())) + "]"):
        try:
            value: object = json.loads(candidate, strict=False, parse_float=Decimal, parse_int=Decimal)
        except (ValueError, RecursionError):
            continue
        return value
    return None


def _add_fields(value: object, path: tuple[str, ...], lead: int | None, lines: list[PlainLine]) -> None:
    if isinstance(value, list) and len(path) < _DEEPEST and any(isinstance(v, dict | list) for v in value):
        for member in value:
            _add_fields(member, (*path, ""), lead, lines)
    elif isinstance(value, dict) and len(path) < _DEEPEST:
        first = len(lines)
        for key, member in value.items():
            _add_fields(member, (*path, _spaced(key)), lead, lines)
            # A record's first field usually says what the others are about.
            if len(lines) == first + 1 and isinstance(member, str) and not (path and path[-1]):
                lead = first
    else:
        lines += [
            PlainLine(plain, Sentence(plain, 0, 0), "field", lead)
            for plain in _field([name for name in path if name], value)
        ]


def _field(names: list[str], value: object) -> Iterator[str]:
    # "review info" and "review stars" say no more than "review stars" does.
    repeats = len(names) > 1 and names[-1].split()[:1] == names[-2].split()[:1]
    name = " ".join(names[-1:] if repeats else names[-2:])
    if isinstance(value, bool):
        group = f" ({names[-2]})" if len(names) > 1 else ""
        yield f"It {'has' if value else 'has no'} {''.join(names[-1:])}{group}."
    elif value is not None:
        text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        sentences = [" ".join(sentence.text.split()) for sentence in split_sentences(text)]
        if len(sentences) > 1 or not name:
            yield from sentences
        elif sentences:
            yield f"The {_fact(name, sentences[0].rstrip('.'))}."


def _spaced(key: str) -> str:
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})|[_-]", " ", key)
    return words if words == key else words.lower()
