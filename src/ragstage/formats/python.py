"""Loading a user's code by name: `app.py`, `app.py:name`, `app.py:Class.method` or `package.module:name`."""

import importlib
import importlib.util
import inspect
import io
import sys
import traceback
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from ragstage.errors import InputError, did_you_mean
from ragstage.formats.values import well_formed


class _WaitsForInput(BaseException):
    """No Exception, so that a chat loop's own error handling lets it through."""


class _NoKeyboard(io.StringIO):
    def readline(self, size: int | None = -1, /) -> NoReturn:
        raise _WaitsForInput


def load_object(spec: str, *, instantiate: bool = True) -> Any:
    """Imports the module, and returns it or the named object. A class is instantiated by default."""
    source, _, name = (spec, "", "") if spec.endswith(".py") or ":" not in spec else spec.rpartition(":")
    if source.endswith(".py") and not Path(source).is_file():
        raise InputError(f"{source}: no such file.")
    try:
        module = (
            _import_file(Path(source), name.partition(".")[0])
            if source.endswith(".py")
            else _import_module(source)
        )
        if name and not hasattr(module, first := name.partition(".")[0]):
            raise InputError(f"{source} has no '{first}'.{did_you_mean(first, vars(module))}")
        found = reduce(_attribute, filter(None, name.split(".")), module)
        return found() if instantiate and isinstance(found, type) else found
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{spec} could not be loaded: {describe_exception(error)}") from error


def _attribute(owner: Any, name: str) -> Any:
    """`Class.method` becomes a class that takes the same arguments, and gives a new object's method."""
    if not (isinstance(owner, type) and inspect.isfunction(inspect.getattr_static(owner, name, None))):
        return getattr(owner, name)

    def new(_: type, **arguments: Any) -> Any:
        return getattr(owner(**arguments), name)

    return type(owner.__name__, (), {"__new__": new, "__signature__": inspect.signature(owner)})


def describe_exception(error: BaseException) -> str:
    """Describes an exception in one line, with the last place in the user's code that it passed through."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<", sys.prefix, sys.base_prefix, str(Path(__file__).parents[1])))
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return well_formed(f"{type(error).__name__}: {error}".removesuffix(": ") + place)


def _import_module(name: str) -> ModuleType:
    _add_to_sys_path(Path.cwd())
    return importlib.import_module(name)


def _import_file(path: Path, wanted: str) -> ModuleType:
    """Runs a script with no arguments, up to a chat loop that comes after the `wanted` name."""
    _add_to_sys_path(path.resolve().parent)
    # Dataclasses and pickling look a module up by name; a name of our own shadows no other module.
    spec = importlib.util.spec_from_file_location(f"_ragstage_user_{path.stem}", path.resolve())
    assert spec and spec.loader  # true of every path that ends in .py
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Compiled afresh: cached bytecode misses an edit of the same length within the same second.
    code = compile(path.read_bytes(), path.resolve(), "exec", dont_inherit=True)
    ours = sys.argv, sys.stdin
    sys.argv, sys.stdin = [str(path)], _NoKeyboard()
    try:
        exec(code, vars(module))
    except _WaitsForInput:
        if not hasattr(module, wanted):
            raise InputError(
                f"{path} calls input() while it loads{f', before it defines {wanted}' * bool(wanted)}. "
                'Move that under: if __name__ == "__main__":'
            ) from None
    finally:
        sys.argv, sys.stdin = ours
    return module


def _add_to_sys_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
