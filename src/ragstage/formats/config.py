"""ragstage.toml."""

import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from ragstage.errors import InputError

T = TypeVar("T")
DEFAULT_FILE = Path("ragstage.toml")


@dataclass(frozen=True)
class Config:
    path: Path = DEFAULT_FILE
    values: dict[str, Any] = field(default_factory=dict)

    def section(self, name: str, kind: type[T], absent: Any) -> T:
        """The table or list under a dotted name, checked against `kind`."""
        import msgspec

        found: Any = self.values
        for key in name.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        try:
            return msgspec.convert(absent if found is None else found, kind, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{self.path}: {name}: {error}.") from None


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
