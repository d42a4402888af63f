"""ragstage.toml: the options of `run` at the top, and any command's in a table of its name."""

import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ragstage.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from ragstage.records.options import Option

T = TypeVar("T")
DEFAULT_FILE = Path("ragstage.toml")
# Read as a whole by their features, and not as options.
_SECTIONS = {"endpoint", "gate.rules", "gate.min", "gate.max", "gate.target"}


@dataclass(frozen=True)
class Config:
    path: Path = DEFAULT_FILE
    values: dict[str, Any] = field(default_factory=dict)

    def section(self, name: str, kind: type[T], absent: Any) -> T:
        """The table or list under a dotted name, checked against `kind`."""
        import msgspec

        found = self._under(name)
        try:
            return msgspec.convert(absent if found is None else found, kind, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{self.path}: {name}: {error}.") from None

    def texts(
        self, table: str, flags: Mapping[str, Collection[str]], subtables: Collection[str] = ()
    ) -> dict[str, list[str]]:
        """The options in a table ("" for the top), each as the texts that a user would type.

        `flags` holds each option's flags by its name. A key may be spelled as either.
        """
        names = {_normal(spelling): name for name in flags for spelling in (name, *flags[name])}
        found, texts = self._under(table), {}
        for key, value in found.items() if isinstance(found, dict) else ():
            dotted, is_table = f"{table}.{key}".removeprefix("."), isinstance(value, dict)
            if dotted in _SECTIONS or (is_table and key in subtables):
                continue
            if _normal(key) not in names:
                raise InputError(f"{self.path}: '{dotted}' is not an option.{did_you_mean(key, names)}")
            # A table holds pairs, such as map = { question = "query" }.
            items = [f"{name}={item}" for name, item in value.items()] if is_table else value
            texts[names[_normal(key)]] = list(map(str, items if isinstance(items, list) else [items]))
        return texts

    def options(self, table: str, declared: Mapping[str, "Option"]) -> dict[str, Any]:
        """The checked values of the declared options in a table. Tables inside it are left alone."""
        flags = {name: option.flags.split() for name, option in declared.items()}
        subtables = [key for key in self.values if not table and _normal(key) not in ("map", "columns")]
        return {
            name: declared[name].parse(texts[0] if len(texts) == 1 else texts, f"{self.path}: ")
            for name, texts in self.texts(table, flags, subtables).items()
        }

    def _under(self, name: str) -> Any:
        found: Any = self.values
        for key in filter(None, name.split(".")):
            found = found.get(key) if isinstance(found, dict) else None
        return found


def _normal(spelling: str) -> str:
    return spelling.lower().lstrip("-").replace("-", "_")


def read_config(path: Path | None = None) -> Config:
    """An empty config where no file is named and none is in the current folder."""
    named = path or os.environ.get("RAGSTAGE_CONFIG")
    path = Path(named or DEFAULT_FILE)
    if not named and not path.exists():
        return Config()
    from ragstage.formats.reading import read_text

    try:
        return Config(path, tomllib.loads(read_text(path, unicode_only=True)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def configured_options(config: Config, command: str, declared: Mapping[str, "Option"]) -> dict[str, Any]:
    """What the environment and the config set for a command, which has the `declared` options.

    The environment comes first, then the command's table, then the top of the file.
    """
    from ragstage.records.settings import RUN_OPTIONS

    top = config.options("", RUN_OPTIONS)
    inherited = {name: top[name] for name in top if command in ("run", "sweep") or RUN_OPTIONS[name].shared}
    variables = {name: os.environ.get(option.envvar or "") for name, option in declared.items()}
    return (
        inherited
        | config.options(command, declared)
        | {name: text for name, text in variables.items() if text}
    )
