"""YAML, read so that 007, no and 1.10 stay as they were typed."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from ragstage.errors import InputError
from ragstage.formats.limits import (
    FREE_UNPACKED_BYTES,
    MAX_ALIAS_VALUES,
    MAX_DEPTH,
    MAX_RECORD_BYTES,
    TOO_DEEP,
    too_large_record,
)

_CHARACTERS_A_VALUE = FREE_UNPACKED_BYTES // MAX_ALIAS_VALUES


class _TypedFloat(float):
    """A float that remembers how it was typed, for fields that are text."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_typed_float(self, node: yaml.ScalarNode) -> float:
        value = _TypedFloat(self.construct_yaml_float(node))
        value.spelling = node.value
        return value

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"'{key.value}' is given twice; is the '-' before a new item missing?"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9]\d{0,17}",
    "float": r"-?\d+\.\d+(?:[eE][-+]?\d+)?|\.nan",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$", re.ASCII), None)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_typed_float)


def yaml_values(text: str, name: str) -> Iterator[tuple[Any, str]]:
    """Yields each document with its place. A document that is a list yields its items."""
    if text.startswith("```"):  # pasted from a chat
        text = "#" + text.rstrip().removesuffix("```")
    loader = _Loader(text)
    try:
        _check_limits(text, name)
        while loader.check_node():
            root = loader.get_node()
            assert root is not None  # check_node said so
            for node in root.value if isinstance(root, yaml.SequenceNode) else [root]:
                if (value := loader.construct_document(node)) is not None:
                    yield value, f"{name}, line {node.start_mark.line + 1}"
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"{name}, line {mark.line + 1}" if mark else name
        too_deep = "nesting depth" in (error.problem or "")  # the parser looks ahead, and may notice it first
        problem = f"the record {TOO_DEEP}" if too_deep else f"not valid YAML: {error.problem}"
        raise InputError(f"{place}: {problem}.") from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{name}: not valid YAML: {str(error).splitlines()[0]}") from None


def _check_limits(text: str, name: str) -> None:
    """Checks size and depth on the parser's events, before any value is built."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = aliased = 0
    for event in yaml.parse(text, _Loader):
        place = f"{name}, line {event.start_mark.line + 1}" if event.start_mark else name
        if isinstance(event, yaml.AliasEvent):
            inside_itself = any(anchor == event.anchor for anchor, _ in opened)
            size = MAX_ALIAS_VALUES + 1 if inside_itself else sizes.get(event.anchor, 0)
            total, aliased = total + size, aliased + size
            if aliased > MAX_ALIAS_VALUES:
                raise InputError(
                    f"{place}: the aliases stand for more than {MAX_ALIAS_VALUES:,} values, "
                    "which is the limit. Write the file without them."
                )
        elif isinstance(event, yaml.ScalarEvent):
            if len(event.value) > MAX_RECORD_BYTES:
                raise too_large_record(place)
            sizes[event.anchor] = 1 + len(event.value) // _CHARACTERS_A_VALUE
            total += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            total += 1
            if len(opened) > MAX_DEPTH:
                raise InputError(f"{place}: the record {TOO_DEEP}.")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
