"""Setting options in ragstage.toml, with its comments and layout kept."""

from collections.abc import Mapping

import tomlkit

from ragstage.formats.config import Config
from ragstage.formats.encoding import decode, encode_like
from ragstage.formats.reading import read_bytes
from ragstage.formats.writing import write_atomically


def set_run_options(config: Config, options: Mapping[str, object]) -> None:
    """Changes each option where it is set, at the top or under [run]. A new one is added at the top."""
    original = read_bytes(config.path) if config.path.exists() else b""
    text = decode(original, str(config.path), unicode_only=True)
    document = tomlkit.parse(text)
    for name, value in options.items():
        places = [
            (table, key)
            for table in (document, document.get("run", {}))
            for key, held in table.items()
            if key.lower().replace("-", "_") == name and not isinstance(held, dict)
        ]
        if not places:  # a table such as [judge.bias] may have taken the name at the top
            places = [(document.setdefault("run", {}) if name in document else document, name)]
        for table, key in places:
            table[key] = tomlkit.item(value)
    edited = tomlkit.dumps(document)
    if "\r\n" in text:  # tomlkit ends the lines that it adds with \n
        edited = edited.replace("\r\n", "\n").replace("\n", "\r\n")
    write_atomically(config.path, encode_like(original, edited, str(config.path)))
