"""Finds an answer's citation marks and its list of sources."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from ragstage.text.excerpts import Span
from ragstage.text.wrappers import CODE

_LABEL = (
    r"(?:source|src|document|doc|passage|chunk|context|citation|cite|reference|ref|excerpt|snippet|result)s?"
)
_FILE = r"[\w./-]{1,120}\.(?:md|mdx|pdf|txt|html?|docx?|rst|pptx|xlsx|csv)\b(?:#[\w=-]{1,40})?"
_BRACKETS = re.compile(
    r"\[\[?(?P<square>[^\[\]\n]{1,200})\]\]?(?:\((?P<link>[^()\s]{0,500})\))?"
    r"|[【［](?P<wide>[^【】［］\n]{1,200})[】］]"
    r"|\((?P<round>[^()\[\]\n]{1,200})\)|<sup>\[?(?P<raised>[\d, ]{1,20})\]?</sup>"
    r"|(?:(?<=[a-z]{3})|(?<=[.,%]))(?P<power>[¹²³⁴-⁹][⁰¹²³⁴-⁹]?)"
    rf"|\b(?:according to|per|see|(?:stated|noted|described|mentioned) in) (?P<prose>{_LABEL} \d{{1,2}}\b"
    rf"|{_FILE})"
    rf"|\b(?P<subject>{_LABEL} \d{{1,2}})(?= (?:says|states|notes|mentions))",
    re.IGNORECASE,
)
_MAY_HAVE_MARK = re.compile(r"[\[【［(¹²³⁴-⁹\d<]|\.\w")
"""Each form of `_BRACKETS` holds one of these, which are far quicker to look for."""
_NUMBERED = re.compile(
    rf"(?:\^|#|(?P<label>{_LABEL}|[sd](?=\d))(?: id)?[ _:#-]{{0,2}})?(?P<first>\d{{1,3}})"
    r"(?: ?[-–] ?(?P<last>\d{1,2}))?(?:†.*)?",
    re.IGNORECASE,
)
_NAMED = re.compile(rf"(?:see |from |per )?(?P<label>{_LABEL}(?: id)?: ?)?", re.IGNORECASE)
_PAGE = re.compile(r"(?:pp?\.? ?|pages? |section |§ ?)[\d.–-]+", re.IGNORECASE)
_ID = re.compile(
    rf"(?:[\w-]+ ){{0,5}}{_FILE}|\^[\w-]+|(?=[\w#:./-]*\d)[a-z][a-z\d]*+[#:_./-][\w#:./-]+", re.IGNORECASE
)
# What stands before a list of numbers that is a value, or before an index.
_VALUE_FOLLOWS = re.compile(
    r"(?:=|\b(?:is|are|be|returns?|prints?|gives?|equals?|becomes?|list|array|range|interval|shape|vector)) $"
    r"|(?:[a-z][_.][a-z]\w{0,20}|[a-z][A-Z]\w{0,20}|\(\)|(?<![\w'’])(?:[a-z]|arr|array|list|lst|arg[sv]|nums"
    r"|matrix|rows?|items|values|parts|df|obj|vec|buf|xs))$"
)
_SOURCES_HEADING = re.compile(
    r"^[ #*_(>-]{0,8}(?:sources?|references?|citations?|footnotes)(?: used| cited)?[*_]{0,2}(?::[*_]{0,2}|$)"
    r"|(?<=[.!?] )(?-i:Sources?|References?|Citations?):",
    re.IGNORECASE,
)
_DEFINITION = re.compile(r" {0,3}(?:\[\^?(\w{1,20})\]:|\[(\d{1,3})\](?= \S{1,300}$)) *+")
_ENTRY = re.compile(r" *+(?:[-*•] )?(?:\[\^?(\w{1,20})\]:?|(\d{1,3})[.)] )? *+")
_LONGEST_TITLE = 8


class CitationMark(NamedTuple):
    start: int
    end: int
    names: tuple[str, ...]
    """One for each source that it cites, such as "2", "doc2" or "terms.md"."""
    kind: Literal["number", "name", "words"]
    """Numbers and names are surely marks. Other words are one only if they name a chunk."""
    link: str = ""


class Citations(NamedTuple):
    marks: Sequence[CitationMark]
    listed: Sequence[tuple[str, str]]
    """The entries of a list of sources: the number or footnote, if there is one, and the text."""
    list_spans: Sequence[Span]


@lru_cache(maxsize=64)
def find_citations(answer: str) -> Citations:
    hidden = CODE.sub(lambda code: "`" * len(code[0]), answer)
    listed, spans = _source_list(answer, hidden)
    in_list = {at for span in spans for at in range(*span)}
    marks = [mark for mark in _marks(hidden) if mark.start not in in_list]
    return Citations(marks, listed, spans)


def number_in(name: str) -> int | None:
    """The number in a name such as "2", "doc2" or "Source 2"."""
    found = _NUMBERED.fullmatch(name)
    return int(found["first"]) if found else None


def names_in(text: str) -> tuple[str, ...]:
    """Splits "2, 4-5" or "a.md; b.md, p. 3" into one name for each source."""
    names: list[str] = []
    for part in re.split(r"[,;，、]| and | & |\] ?\[", text):
        part = part.strip(" []*`\"'")
        label = _NAMED.match(part)
        part = part[label.end() :] if label else part
        found = _NUMBERED.fullmatch(part)
        if found and found["last"] and int(found["first"]) < int(found["last"]):
            names += map(str, range(int(found["first"]), int(found["last"]) + 1))
        elif part and not _PAGE.fullmatch(part):
            names.append(part.removeprefix("^"))
    return tuple(names)


def _marks(text: str) -> Iterator[CitationMark]:
    value_end = -1
    for found in _BRACKETS.finditer(text) if _MAY_HAVE_MARK.search(text) else ():
        form = "square" if found["square"] else found.lastgroup or ""
        inside, link = found[form], found["link"] or ""
        if form == "power":
            inside = inside.translate(str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789"))
        elif form == "wide":  # OpenAI's file search writes 【4:0†terms.md】
            inside = re.sub(r"^\d+:\d+†", "Source: ", inside)
        if not (names := names_in(inside)):
            continue
        kind: Literal["number", "name", "words"] = "words"
        opening = _NAMED.match(inside)
        if all(number_in(name) is not None for name in names):
            is_bare = inside.lstrip()[0].isdigit()
            if is_bare and (form == "round" or found.start() == value_end or _is_value(text, found, names)):
                value_end = found.end()
                continue
            is_short = form == "round" and not re.search(_LABEL, inside, re.IGNORECASE)  # (S3), (#2)
            if is_short:
                continue
            kind = "words" if form in ("prose", "subject") else "number"
        elif form != "prose" and ((opening and opening["label"]) or inside.startswith("^")):
            kind = "name"
        elif form != "prose" and all(map(_ID.fullmatch, names)):
            kind = "name" if form != "round" or all(re.fullmatch(_FILE, name) for name in names) else "words"
        yield CitationMark(*found.span(), names, kind, link)


def _is_value(text: str, found: re.Match[str], names: tuple[str, ...]) -> bool:
    """Whether numbers in square brackets are an index or a list, as in `rows[0]` or "it returns [1, 2]"."""
    if not found["square"] or found["link"]:
        return False
    before, after = text[max(found.start() - 30, 0) : found.start()], text[found.end() : found.end() + 16]
    is_attached = before[-1:].isalpha() and before[-1:].isascii()
    return bool(
        _VALUE_FOLLOWS.search(before)
        or ("0" in names and (is_attached or len(names) > 1))
        or (is_attached and re.match(r"(?:\[\d+\])*+(?:\.[a-z]|\(| [=+*])", after))
        or (found.start() == 0 and len(text) <= found.end() + 1)
    )


def _source_list(answer: str, hidden: str) -> tuple[list[tuple[str, str]], list[Span]]:
    listed: list[tuple[str, str]] = []
    spans: list[Span] = []
    heading: Span | None = None
    for line in re.finditer(r"[^\r\n]+", hidden):
        text, start = answer[line.start() : line.end()].rstrip(), line.start()
        if start and (definition := _DEFINITION.match(line[0])):
            entry = text[definition.end() :]
            if definition[1] or _ID.fullmatch(entry) or "://" in entry:
                listed.append((definition[1] or definition[2], entry))
                spans += [line.span(), *([heading] if heading else [])]
                continue
        opening = _SOURCES_HEADING.search(line[0].rstrip())
        if opening and (start or opening.start()):
            heading, text = (start + opening.start(), start + opening.end()), text[opening.end() :]
            start += opening.end()
        if heading and text.strip() and (found := _ENTRY.match(text)):
            label, entry = found[1] or found[2] or "", text[found.end() :].rstrip(".)*_ ")
            is_title = len(entry.split()) <= _LONGEST_TITLE and not (text.endswith(".") and not opening)
            if found[1] or is_title or re.search(rf"://|{_FILE}", entry):
                # "[1], [2]" lists two sources, where "[1] terms.md" says what the first one is.
                is_marks = not re.search(r"[^\W\d]", entry)
                listed.append(("", text.strip(" .")) if is_marks else (label, entry))
                spans += [heading, (start, line.end())]
            else:
                heading = None
    return listed, spans
