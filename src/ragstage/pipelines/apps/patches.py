"""Wraps methods of classes for the length of a run. The user's objects are never touched."""

import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import Any

from ragstage.pipelines.apps.steps import Step
from ragstage.pipelines.apps.watch import Watch, WatchScope, current, inside, watched

_ABSENT = object()
_lock = threading.RLock()
_patched: dict[tuple[Any, str], tuple[Any, set["Patches"]]] = {}
"""What each patched attribute was, and the runs that need it patched."""


class Patches:
    """The patches of one run. Runs that overlap share them, and the last one to end takes them off."""

    def __init__(self) -> None:
        self._seen: set[tuple[type, str]] = set()

    def replace(self, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
        """Replaces an attribute of a class or a module with `wrap(attribute)`, unless that is done."""
        with _lock:
            if (owner, name) not in _patched:
                _patched[owner, name] = vars(owner).get(name, _ABSENT), set()
                setattr(owner, name, wrap(getattr(owner, name)))
            _patched[owner, name][1].add(self)

    def replace_methods(self, base: type | None, names: Iterable[str], wrap: Callable[[Any], Any]) -> None:
        """Replaces these methods, wherever `base` or a subclass of it defines them."""
        for owner in _with_subclasses(base) if base else ():
            for name in vars(owner).keys() & names:
                if (owner, name) not in self._seen and inspect.isfunction(vars(owner)[name]):
                    self._seen.add((owner, name))
                    self.replace(owner, name, wrap)

    def watch(self, base: type | None, names: Iterable[str], step: Step) -> None:
        self.replace_methods(base, names, partial(watched, step=step))

    def follow_threads(self) -> None:
        """Work that an app hands to a thread stays in its run, as it does with an asyncio task."""
        self.replace(ThreadPoolExecutor, "submit", _submitting)
        self.replace(threading.Thread, "start", _starting)

    def undo(self) -> None:
        with _lock:
            for (owner, name), (original, users) in list(_patched.items()):
                users.discard(self)
                if not users:
                    del _patched[owner, name]
                    delattr(owner, name) if original is _ABSENT else setattr(owner, name, original)
            self._seen.clear()


def loaded(module: str, name: str) -> Any:
    """A module's attribute, or None if the app has not imported the module."""
    return vars(sys.modules[module]).get(name) if module in sys.modules else None


def _with_subclasses(base: Any) -> Iterator[type]:
    yield base
    for subclass in base.__subclasses__():
        yield from _with_subclasses(subclass)


def own_copy(watch: Watch, original: Any, fresh: Callable[[Any, Watch], Any]) -> Any:
    """The copy that stands in, during this run of the app, for an object that has a memory."""
    if id(original) not in watch.copies:
        copy = fresh(original, watch)
        watch.copies |= {id(original): (original, copy), id(copy): (copy, copy)}
    return watch.copies[id(original)][1]


def on_own_copy(method: Callable[..., Any], fresh: Callable[[Any, Watch], Any]) -> Callable[..., Any]:
    @wraps(method)
    def wrapper(self: Any, *positional: Any, **keywords: Any) -> Any:
        place = current.get()
        return method(own_copy(place.watch, self, fresh) if place else self, *positional, **keywords)

    return wrapper


def _called_inside(
    place: WatchScope | None, work: Callable[..., Any], /, *positional: Any, **keywords: Any
) -> Any:
    with inside(place):
        return work(*positional, **keywords)


def _submitting(submit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(submit)
    def wrapper(self: Any, work: Any, /, *positional: Any, **keywords: Any) -> Any:
        place = current.get()
        with inside(None):  # a pool's threads outlive the case that started them
            return submit(
                self, partial(_called_inside, place, work) if place else work, *positional, **keywords
            )

    return wrapper


def _starting(start: Callable[..., None]) -> Callable[..., None]:
    @wraps(start)
    def wrapper(self: Any) -> None:
        if place := current.get():
            self.run = partial(_called_inside, place, self.run)
        start(self)

    return wrapper
