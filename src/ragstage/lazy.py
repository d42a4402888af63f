"""Lets a package offer names without importing their modules, so that start-up stays quick."""

from collections.abc import Callable
from importlib import import_module


def lazy_exports(init_file: str) -> Callable[[str], object]:
    """Returns a package's `__getattr__`, which imports each name when it is first asked for.

    The names are those that `init_file` imports under `if TYPE_CHECKING:`, so that type checkers and
    the running program go by one list.
    """
    modules: dict[str, str] = {}

    def find(name: str) -> object:
        if not modules:
            modules.update(_imported_names(init_file))
        if name not in modules:
            raise AttributeError(f"{init_file} offers no '{name}'.")
        return getattr(import_module(modules[name]), name)

    return find


def _imported_names(file: str) -> dict[str, str]:
    import ast
    from pathlib import Path

    imports = (
        node for node in ast.walk(ast.parse(Path(file).read_bytes())) if isinstance(node, ast.ImportFrom)
    )
    return {alias.name: node.module for node in imports for alias in node.names if node.module}
