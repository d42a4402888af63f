"""A hash of a user's function that changes when what it computes may have changed."""

import ast
import dis
import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType

from ragstage.records.base import digest

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def code_version(function: object) -> str:
    """Hashes the function, the settings bound to it, and what it uses from its own file.

    Comments, docstrings and layout do not count. Nor does code in other files, or data that it reads.
    """
    return digest(list(_parts(function, set())))[:12]


def _parts(value: object, seen: set[int]) -> Iterator[object]:
    """Yields what is hashed of a value. Lists, dicts and objects are left out, as a cache changes in use."""
    if isinstance(value, str | bytes | int | float | None):
        yield repr(value)
    elif isinstance(value, re.Pattern):
        yield repr(value.pattern), value.flags
    elif isinstance(value, tuple | frozenset):
        parts = [digest(list(_parts(item, seen))) for item in value]
        yield parts if isinstance(value, tuple) else sorted(parts)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        yield from _parts(value.co_consts, seen)
    elif callable(value) and id(value) not in seen:
        yield from _parts(_ingredients(inspect.unwrap(value)), seen | {id(value)})


def _ingredients(function: object) -> tuple[object, ...]:
    if isinstance(function, partial):
        arguments = (*function.args, *(part for pair in sorted(function.keywords.items()) for part in pair))
        return function.func, *(tuple(item) if isinstance(item, list) else item for item in arguments)
    method = function if inspect.isroutine(function) else function.__call__  # type: ignore[operator]
    plain = getattr(method, "__func__", method)
    if not inspect.isfunction(plain):
        return (getattr(plain, "__qualname__", None),)
    code = plain.__code__
    try:
        source: object = _source(code)
    except (OSError, SyntaxError):  # it was typed at a prompt
        source = code
    # A notebook keeps constants in other cells, and a factory or an object binds its settings.
    bound = {name: value for name, value in plain.__globals__.items() if not callable(value)}
    bound |= getattr(getattr(method, "__self__", None), "__dict__", {})
    for name, cell in zip(code.co_freevars, plain.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable is not set yet
            bound[name] = cell.cell_contents
    read = _names(code, "LOAD") - _names(code, "STORE") - {"__file__", "__name__"}
    defaults = plain.__defaults__, *sorted((plain.__kwdefaults__ or {}).items())
    return source, defaults, *(bound[name] for name in sorted(read) if bound.get(name) is not None)


def _names(code: CodeType, action: str) -> set[str]:
    """The variables and attributes that the code loads, or stores."""
    steps = dis.get_instructions(code)
    kinds = [f"{action}_{kind}" for kind in ("GLOBAL", "DEREF", "ATTR", "METHOD")]
    names = {step.argval for step in steps if step.opname in kinds}
    return names.union(*(_names(inner, action) for inner in code.co_consts if isinstance(inner, CodeType)))


def _source(code: CodeType) -> tuple[str, ...]:
    """The function's text, with each statement of its file that defines a name which it uses."""
    tree = ast.parse("".join(inspect.findsource(code)[0]))
    used: list[ast.AST] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) and ast.get_docstring(
            node
        ):
            node.body = node.body[1:]
        if isinstance(node, _FUNCTIONS):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            used += [node] * (first == code.co_firstlineno)
    if not used:
        raise OSError("The file does not hold the function.")
    unused = [(statement, _defined_by(statement)) for statement in tree.body if statement not in used]
    for node in used:  # it grows as it is read
        mentions = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
        local = {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
        local |= {name.id for name in mentions if isinstance(name.ctx, ast.Store)}
        names = {name.id for name in mentions} - local
        used += [statement for statement, defined in unused if defined & names and statement not in used]
    return tuple(sorted(map(ast.unparse, used)))


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    return {target.id for target in targets if isinstance(target, ast.Name)}
