"""Notices when the user's code keeps state, which makes it unsound to reuse a build or a step's result."""

import inspect
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

Snapshot = dict[tuple[object, ...], object]
_DEEPEST, _LARGEST_CONTAINER, _MOST_VALUES = 4, 100, 5000


def snapshot(root: object) -> Snapshot:
    """The values that an object or a function can reach in a few steps, each by its path."""
    found: Snapshot = {}
    queue: list[tuple[tuple[object, ...], object]] = [((), root)]
    seen = {id(root)}
    for path, holder in queue:
        for key, value in _parts(holder):
            found[*path, key] = value
            if len(path) + 1 < _DEEPEST and id(value) not in seen:
                seen.add(id(value))
                queue.append(((*path, key), value))
        if len(found) > _MOST_VALUES:
            break
    return found


def was_overwritten(before: Snapshot, after: Snapshot, numbers: Collection[object] = ()) -> bool:
    """A cache that only grows is no state. Nor is a number, which is a counter unless it is in `numbers`."""
    changed = (value for path, value in after.items() if before.get(path, value) is not value)
    telling = [number for number in numbers if isinstance(number, int | float)]
    return any(not isinstance(value, int | float) or value in telling for value in changed)


def _parts(holder: Any) -> list[tuple[object, object]]:
    with suppress(Exception):  # the user's objects may do anything when they are looked at
        if inspect.isfunction(holder):
            used = [(name, holder.__globals__.get(name)) for name in holder.__code__.co_names]
            return [*used, *inspect.getclosurevars(holder).nonlocals.items(), *vars(holder).items()]
        if inspect.ismethod(holder):
            return [("self", holder.__self__), ("function", holder.__func__)]
        if isinstance(holder, list):
            return list(enumerate(holder)) if len(holder) <= _LARGEST_CONTAINER else []
        parts: Mapping[Any, object] = holder if isinstance(holder, dict) else vars(holder)
        if len(parts) <= _LARGEST_CONTAINER:
            kind = [] if isinstance(holder, dict | type) else [("type", type(holder))]
            return [*((key, value) for key, value in list(parts.items()) if key != "__builtins__"), *kind]
    return []
