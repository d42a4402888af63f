"""JMESPath over a row. Names match in any spelling, and a cell that holds JSON is read as JSON."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions, signature
from jmespath.visitor import Options, TreeInterpreter

from ragstage.errors import InputError
from ragstage.formats.rows import column_key
from ragstage.formats.values import native, parse_literal

_STARTS_AT_ITS_FIRST_CHILD = re.compile(r"subexpression|index_expression|pipe|flatten|.*projection")
_OPERATOR = re.compile(r"[][!|&(){}*@]")
_ASSERTION = re.compile(
    r"\s*(?P<type>(?:not|is|i?contains|answer|context|llm|model|g|starts|rouge|perplexity|finish)-[a-z-]+"
    r"|(?:i?contains|equals|factuality|similar|regex|javascript|python|fn|eval|grade|file|webhook|cost"
    r"|latency|levenshtein|perplexity|classifier|moderation|bleu)(?=[(:]))(?:\([\d.]+\))?(?::(?P<value>.*))?",
    re.DOTALL | re.IGNORECASE,
)
_DEEPEST_PATH_SHOWN = 8


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """As `column_key`, but promptfoo's `__expected` is not `expected`."""
    return "__" * str(name).startswith("__") + column_key(name)


def parsed_cell(value: Any, column: str = "") -> Any:
    """Returns the list or object that a cell or an array stands for, or else the value."""
    if isinstance(value, str):
        return parse_literal(value, column)
    return native(value)


def _named(value: Mapping[str, Any], name: str) -> Any:
    if name in value:
        return value[name]
    key = name_key(name)
    return next((item for other, item in value.items() if name_key(other) == key), None)


class _Functions(Functions):
    """What the layouts need, and JMESPath cannot say."""

    @signature({"types": []}, {"types": ["string"]})
    def _func_split(self, text: Any, pattern: str) -> Any:
        return (
            [part.strip() for part in re.split(pattern, text) if part and part.strip()]
            if isinstance(text, str)
            else text
        )

    @signature({"types": []}, {"types": []})
    def _func_sentences(self, paragraphs: Any, places: Any) -> list[dict[str, Any]]:
        """The sentence at each (title, number), or the title alone if the row lacks that sentence."""

        def pairs(given: Any, second: str) -> Iterator[tuple[str, Any]]:
            is_columns = isinstance(given, Mapping)
            listed = zip(given["title"], given[second], strict=True) if is_columns else given or ()
            return ((" ".join(str(title).split()), value) for title, value in listed)

        texts = dict(pairs(paragraphs, "sentences"))
        return [
            {"text": texts[title][int(at)].strip()}
            if int(at) < len(texts.get(title, ()))
            else {"doc_id": title}
            for title, at in pairs(places, "sent_id")
        ]

    @signature({"types": ["array"]}, {"types": ["string"]})
    def _func_asserted(self, assertions: list[Any], types: str) -> list[Any] | None:
        """The values of promptfoo's assertions of these types. In a sheet, one is written `type: value`."""
        found = []
        for given in assertions:
            if given is None:
                continue
            if isinstance(given, Mapping):
                kind, value = str(_named(given, "type")), _named(given, "value")
            elif typed := _ASSERTION.fullmatch(str(given)):
                kind, value = typed["type"], typed["value"] or ""
                value = value.split(",") if kind.lower().endswith("-all") else value
            else:
                kind, value = "equals", given
            if column_key(kind) in map(column_key, types.split()):
                found += value if isinstance(value, list) else [value]
        return [value for value in found if not re.search(r"\{\{|^\s*file://", str(value))] or None


class _Interpreter(TreeInterpreter):
    def visit_field(self, node: Any, value: Any) -> Any:
        name = node["value"]
        if type(value) is not dict:
            value = parsed_cell(value, name)
        if isinstance(value, dict | Mapping):
            found = _named(value, name)
            return native(found)
        is_position = isinstance(value, list) and name.isdecimal()
        return value[int(name)] if is_position and int(name) < len(value) else None


_INTERPRETER = _Interpreter(Options(custom_functions=_Functions()))


class RowPath:
    """A JMESPath expression. Names joined by dots need no quotes, so `outputs.gold answers.0` is one too."""

    def __init__(self, expression: str) -> None:
        self.expression, self.problem = expression, ""
        try:
            self._tree = jmespath.compile(expression).parsed
        except (JMESPathError, RecursionError) as error:
            if _OPERATOR.search(expression):
                self.problem = str(error).partition("\n")[0].rstrip(":. ")
            self._tree = jmespath.compile(".".join(map(json.dumps, expression.split(".")))).parsed
        self.roots = tuple(dict.fromkeys(_roots(self._tree)))
        """The columns that it reads."""

    @property
    def is_plain(self) -> bool:
        return not _OPERATOR.search(self.expression)

    def search(self, values: Mapping[str, Any]) -> Any:
        try:
            return _INTERPRETER.visit(self._tree, values)
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError, re.error) as error:
            raise InputError(f"'{self.expression:.100}' does not fit this row: {error!s:.200}") from None


compiled = lru_cache(maxsize=256)(RowPath)


def search_all(paths: Mapping[str, RowPath], values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the value at each path that has one. Each cell is parsed once."""
    row = dict(values)
    for root, column in _columns_read(tuple(paths.values()), tuple(values)):
        row[root] = parsed_cell(values[column], column) if column else None
    return {field: found for field, path in paths.items() if (found := path.search(row)) is not None}


@lru_cache(maxsize=256)
def _columns_read(paths: tuple[RowPath, ...], columns: tuple[str, ...]) -> list[tuple[str, str | None]]:
    names = dict(zip(columns, columns, strict=True))
    return [(root, _named(names, root)) for root in {root for path in paths for root in path.roots}]


def _roots(node: Any) -> Iterator[str]:
    if node["type"] == "field":
        yield node["value"]
    elif node["type"] not in ("slice", "expref"):
        children = node["children"]
        for child in children[:1] if _STARTS_AT_ITS_FIRST_CHILD.fullmatch(node["type"]) else children:
            yield from _roots(child)


def leaf_paths(column: str, value: Any) -> dict[str, Any]:
    """Returns each path into a column, with a value that stands there."""
    steps = column.split(".")
    inside = dict(_leaves(".".join(map(_quoted, steps)), value, 0)) if isinstance(value, dict | list) else {}
    return inside if any(path.count(".") >= len(steps) for path in inside) else {column: value}


def _leaves(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if depth < _DEEPEST_PATH_SHOWN and isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _leaves(f"{path}.{_quoted(str(name))}", item, depth + 1)
    elif depth < _DEEPEST_PATH_SHOWN and isinstance(value, list) and value:
        yield from _leaves(f"{path}[]", value[-1], depth + 1)
    else:
        yield path, value


def _quoted(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else json.dumps(name, ensure_ascii=False)
