"""Lets a package offer names without importing their modules, so that start-up stays quick."""

from collections.abc import Callable
from importlib import import_module


def lazy_exports(package: str, **names_by_module: list[str]) -> Callable[[str], object]:
    """Returns the `__getattr__` of a package, which imports each name when it is first asked for.

    A keyword is a module of the package, with `__` for a dot: `records__labels=["Level"]`.
    """
    modules = {name: module for module, names in names_by_module.items() for name in names}

    def find(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        return getattr(import_module(f"{package}.{modules[name].replace('__', '.')}"), name)

    return find
