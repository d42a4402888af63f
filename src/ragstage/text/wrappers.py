"""Takes an answer out of what a model wraps around it: its reasoning, or a JSON object."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ragstage.text.excerpts import Excerpt, Span

_THOUGHT = (
    r"(?:think(?:ing)?|thoughts?|(?:thought|thinking)[_ -]process|reason(?:ing)?|scratch_?pad|analysis"
    r"|reflection|(?:inner|internal)[_ -](?:monologue|thoughts?)|chain[_ -]of[_ -]thought|plan(?:ning)?)"
)
_TAG = re.compile(
    r"(?=[<\[◁]|\A|assistantf|\.\.\.)"  # how each tag starts, which rules out most places at once
    rf"(?:(?P<open><(?:\w{{1,12}}:)?{_THOUGHT}(?: [^<>\n]{{0,80}})?>|\[THINK(?:ING)?\]|◁think▷"
    r"|<\|(?:begin_of_thought|start_thinking)\|>|<\|channel\|>analysis|\Aanalysis(?=(?-i:[A-Z][a-z]))"
    r"|\AThinking\.\.\.(?=\n))"
    rf"|(?P<close></(?:\w{{1,12}}:)?{_THOUGHT}>|\[/THINK(?:ING)?\]|◁/think▷|assistantfinal"
    r"|<\|(?:end_of_thought|end_thinking)\|>|<\|channel\|>final<\|message\|>|\.\.\.done thinking\.)"
    r"|</?(?:(?:final_?)?answer|response|output)>|<\|\w{1,24}\|>)",
    re.IGNORECASE,
)
_OPENING_BLOCK = re.compile(
    rf"\s*+(?:```{_THOUGHT}\n.*?\n```|<details[^<>]*+>\s*+<summary>[^<>\w]*+{_THOUGHT}\b.*?</details>"
    r"|\*thinking\.\.\.\*\s*+(?:>[^\n]*+\n)++"
    rf"|[#* ]*+{_THOUGHT}\**+[:\n].*?(?:\n[#* ]*+(?:final )?(?:answer|response)| final answer)"
    r"\**+[:\n]\**+)",
    re.IGNORECASE | re.DOTALL,
)
CODE = re.compile(r"```(?:[^`]|`(?!``))*+(?:```)?|`[^`\n]++`")

_JSON_START = re.compile(r"(?:[^\n{`]{0,80}:\s*+)?(```(?:json)?\s*+)?(?=\[?\s*+\{)", re.IGNORECASE)
_TOKEN = re.compile(
    r"""\s*+(?:(?P<string>"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?)|(?P<sign>[{}\[\]:,])"""
    r"|(?P<literal>-?\d[\d.eE+-]*+|[Tt]rue|[Ff]alse|null|None))",
    re.DOTALL,
)
_ESCAPE = re.compile(r"""\\u[dD][89abAB]\w\w\\u[dD][c-fC-F][\da-fA-F]{2}|\\u[\da-fA-F]{4}|\\["'\\/nrt]""")
_ANSWER_KEY = re.compile(r"(?:final|short|long|direct|full)?(?:answer|response|reply|output)(?:text)?")
_PROSE_KEY = re.compile(r"results?|text|content|message|summary|explanation|details?|claims?|statements?")
# These hold an answer only where their value is prose.
_RESULT_KEYS = ("result", "text", "content")
_SENTENCE = re.compile(r"\A(?:\S++\s++){3}.*[.!?]", re.DOTALL)
_SOURCE_KEY = re.compile(
    r"(?:used|cited|supporting|relevant)?(?:source|citation|reference|ref|doc|document|chunk|passage)s?"
    r"(?:ids?|used|documents?|files?|urls?)?"
)
_PROCESS_KEY = re.compile(
    r"(?:is)?confiden\w*|certainty|reasoning\w*|rationale|th(?:ought|inking)\w*|chainofthought|scratchpad"
    r"|meta(?:data)?"
    r"|(?:suggested|related)?(?:followups?|questions?|query)(?:questions?)?"
)
# Beside an answer these describe the reply. With no answer beside them they may be what was asked for.
_ENVELOPE_KEY = re.compile(
    r"\w{0,20}(?:score|id|tokens|ms|type|found|intent|action)|status|model|lang(?:uage)?|usage|role"
    r"|time(?:stamp)?"
    r"|latency|category|topic|sentiment|tone|format|version|error|analysis|context|evidence|quotes?|tags"
)
_DEEPEST = 20


class Unwrapped(NamedTuple):
    answer: Excerpt
    sources: tuple[str, ...] = ()
    """What a JSON answer lists as its sources."""


class _Field(NamedTuple):
    keys: list[str]
    """From the outermost, in lower case and with letters and digits only."""
    name: Excerpt
    value: Excerpt
    is_literal: bool
    record: int
    """Where the object that holds it starts."""
    is_listed: bool
    """Whether that object is one of a list."""


@lru_cache(maxsize=64)
def unwrap(answer: str) -> Unwrapped:
    """The answer without its reasoning, and as plain lines if it is a JSON object."""
    shown = without_reasoning(answer)
    start = _JSON_START.match(shown.text, len(shown.text) - len(shown.text.lstrip()))
    fields, end = _fields(shown, start.end()) if start else ([], 0)
    has_answer = any(
        any(map(_ANSWER_KEY.fullmatch, field.keys))
        or (field.keys, field.value.text) == (["role"], "assistant")
        or (field.keys[0] in _RESULT_KEYS and _SENTENCE.fullmatch(field.value.text))
        for field in fields
    )
    rest = shown.part(end, len(shown.text))
    if not fields or (start and not has_answer and (start[0] or rest.text.strip())):
        return Unwrapped(shown)  # JSON that is shown as code is the answer itself
    lines: list[Excerpt] = []
    sources: dict[int, str] = {}
    last = None
    for field in fields:
        if any(map(_SOURCE_KEY.fullmatch, field.keys)):
            is_name = _SOURCE_KEY.fullmatch(field.keys[-1])
            if is_name or re.search(r"id$|file|name|title|url|path", field.keys[-1]):
                sources.setdefault(-len(sources) - 1 if is_name else field.record, field.value.text)
        elif line := _line(field, has_answer):
            # In a list of records, a value means nothing apart from the others of its record.
            if field.is_listed and field.record == last and len(line) > 1:
                lines[-1] = Excerpt.added(", ", line[0].starts[0])
            lines += [*line, Excerpt.added("\n\n", line[-1].ends[-1])]
            last = field.record if len(line) > 1 else None
    if not (lines or has_answer):
        return Unwrapped(shown)
    fence = re.match(r"\s*+(?:```)?\s*+", rest.text)
    text = Excerpt.joined([*lines, rest.part(fence.end() if fence else 0, len(rest.text))])
    return Unwrapped(text.without([(0, 0)]), tuple(filter(None, sources.values())))


def without_reasoning(answer: str) -> Excerpt:
    """Cuts out reasoning blocks. A tag that is only spoken of, or shown as code, stays."""
    block = _OPENING_BLOCK.match(answer)
    return Excerpt.whole(answer).without([*([block.span()] if block else []), *_tagged_reasoning(answer)])


def _tagged_reasoning(answer: str) -> Iterator[Span]:
    code = {at for found in CODE.finditer(answer) for at in range(*found.span())}
    opened: int | None = None
    last = 0
    for tag in _TAG.finditer(answer):
        if opened is None and tag.start() in code:
            continue
        before, after = answer[max(tag.start() - 2, 0) : tag.start()], answer[tag.end() : tag.end() + 2]
        is_spoken_of = bool(re.fullmatch(r"""[\w,] |.["'(]""", before) and re.match(r"""[ .,"')]""", after))
        if opened is None and is_spoken_of:
            continue
        if tag["open"]:
            opened = tag.start() if opened is None else opened
        elif tag["close"]:
            # Some chat templates put the opening tag in the prompt.
            yield last if opened is None else opened, tag.end()
            opened, last = None, tag.end()
        elif opened is not None and "answer" in tag[0].lower():
            yield opened, tag.end()
            opened, last = None, tag.end()
        else:
            yield tag.span()
    if opened is not None and not answer[last:opened].strip():  # cut off while it was still reasoning
        yield opened, len(answer)


def _fields(shown: Excerpt, position: int) -> tuple[list[_Field], int]:
    """Each value of the JSON that starts at `position`, and where it ends. It may be cut off, or Python's."""
    fields: list[_Field] = []
    nothing = Excerpt.whole("")
    # For each open bracket: the key that is being read, which a list has none of, and the object's start.
    levels: list[tuple[Excerpt, int]] = []
    while token := _TOKEN.match(shown.text, position):
        position, sign = token.end(), token["sign"]
        if sign in ("{", "["):
            if len(levels) == _DEEPEST:
                break
            levels.append((nothing, position))
        elif sign in ("}", "]"):
            levels.pop()
            if not levels:
                return fields, position
        elif not sign:
            value = shown.part(*token.span(token.lastgroup or 0))
            value = _unquoted(value) if token["string"] else value
            if shown.text[position : position + 8].lstrip().startswith(":"):
                levels[-1] = (value, levels[-1][1])
            elif names := [name for name, _ in levels if name.text]:
                keys = [re.sub(r"[\W_]", "", name.text[:60].lower()) for name in names]
                key, record = levels[-1]
                is_listed = bool(key.text) and len(levels) > 1 and not levels[-2][0].text
                fields.append(
                    _Field(keys, names[-1].part(0, 60), value, not token["string"], record, is_listed)
                )
    return ([] if shown.text[position:].strip() else fields), position


def _unquoted(string: Excerpt) -> Excerpt:
    is_closed = len(string.text) > 1 and string.text[-1] == string.text[0]
    parts, position = [], 1
    for escape in _ESCAPE.finditer(string.text):
        try:
            character = json.loads(f'"{escape[0]}"').encode(errors="replace").decode()
        except ValueError:
            character = escape[0][1]
        start, end = string.starts[escape.start()], string.ends[escape.end() - 1]
        parts += [string.part(position, escape.start()), Excerpt(character[0], [start], [end])]
        position = escape.end()
    return Excerpt.joined([*parts, string.part(position, len(string.text) - is_closed)])


def _line(field: _Field, has_answer: bool) -> list[Excerpt]:
    """What the field says, or nothing if it is only about the reply."""
    key, value = field.keys[-1], field.value
    if any(map(_PROCESS_KEY.fullmatch, field.keys)) or not value.text.strip():
        return []
    is_null = field.is_literal and value.text in ("null", "None")
    if _ANSWER_KEY.fullmatch(key) or _PROSE_KEY.fullmatch(key):
        return [Excerpt.added("No answer.", value.starts[0]) if is_null else value]
    if is_null:
        return []
    if has_answer and not _ANSWER_KEY.fullmatch(field.keys[0]):
        is_flag = field.is_literal and value.text.isalpha()
        if is_flag or any(map(_ENVELOPE_KEY.fullmatch, field.keys)):
            return []
    name = field.name._replace(text=field.name.text.replace("_", " "))
    return [name, Excerpt.added(": ", value.starts[0]), value]
