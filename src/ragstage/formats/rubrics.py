"""Rubric files: YAML, or Markdown with YAML front matter."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from ragstage.errors import InputError, did_you_mean
from ragstage.formats.reading import read_text
from ragstage.formats.tables.yaml_files import yaml_values
from ragstage.records.base import Record, digest
from ragstage.records.judgement import JudgeInfo, RubricInfo

DEFAULT_FOLDER = "rubrics"
INPUTS = ("question", "answer", "context", "reference")
_SCALES = {"1-5": ("1", "2", "3", "4", "5"), "pass/fail": ("fail", "pass")}
_FIELDS = ("name", "version", "scale", "inputs", "instructions", "levels", "examples")
_EXAMPLE_FIELDS = ("level", *INPUTS, "explanation")
_SUFFIXES = (".md", ".markdown", ".yaml", ".yml")
_FRONT_MATTER = re.compile(r"(\s*)--- *\n(.*?\n)(?:---|\.\.\.) *(?:\n|\Z)(.*)", re.DOTALL)
_VERSION = re.compile(r"\d+\.\d+\.\d+(?:[-+][\w.+-]+)?")
_LONGEST_FILE = 1_000_000


class Example(Record, frozen=True):
    level: str
    question: str = ""
    answer: str = ""
    context: tuple[str, ...] = ()
    reference: tuple[str, ...] = ()
    explanation: str = ""


class Rubric(Record, frozen=True):
    version: str
    inputs: tuple[str, ...]
    instructions: str
    levels: dict[str, str]
    """From the lowest to the highest."""
    examples: tuple[Example, ...] = ()

    @property
    def is_pass_fail(self) -> bool:
        return "pass" in self.levels

    @property
    def info(self) -> RubricInfo:
        per_level = Counter(example.level for example in self.examples)
        return RubricInfo(
            version=self.version,
            digest=digest(self.inputs, self.instructions, self.levels, self.examples),
            low=0 if self.is_pass_fail else 1,
            high=1 if self.is_pass_fail else 5,
            levels=self.levels,
            examples={level: per_level[level] for level in self.levels},
            example_keys=tuple(digest(example.question, example.answer) for example in self.examples),
            inputs=self.inputs,
        )


def shipped_rubric_files() -> list[Path]:
    return sorted((Path(__file__).parent / "shipped_rubrics").glob("*.md"))


def read_rubrics(folder: str | None) -> dict[str, Rubric]:
    """Reads the rubrics by name. Those in `folder`, or else ./rubrics, replace the shipped ones."""
    path = Path(folder or DEFAULT_FOLDER)
    if folder and not path.is_dir():
        raise InputError(f"{folder}: no such folder. --rubrics takes a folder of .md or .yaml files.")
    own = [
        file
        for file in sorted(path.glob("[!.]*"))
        if file.suffix.lower() in _SUFFIXES and file.stem.lower() != "readme"
    ]
    return _read_all(shipped_rubric_files()) | _read_all(own)


def unversioned_changes(earlier: Iterable[JudgeInfo], current: JudgeInfo) -> list[str]:
    """Returns a warning for each rubric whose text changed since an earlier run, but not its version."""
    changed = {
        name
        for info in earlier
        for name, before in info.rubrics.items()
        if (now := current.rubrics.get(name))
        and now.version == before.version
        and now.digest != before.digest
    }
    return [
        f"The rubric '{name}' has changed since an earlier run, but its version is still "
        f"{current.rubrics[name].version}. Raise the version in its file, so that scores from the two are "
        "told apart."
        for name in sorted(changed)
    ]


def _read_all(files: list[Path]) -> dict[str, Rubric]:
    rubrics: dict[str, Rubric] = {}
    sources: dict[str, Path] = {}
    for file in files:
        try:
            fields = _load(file)
            name = _text(fields.get("name", file.stem), "name")
            if not re.fullmatch(r"[\w-]+", name):
                raise ValueError(f"the name '{name}' may hold only letters, digits, _ and -")
            if name in sources:
                raise ValueError(f"the rubric '{name}' is in {sources[name]} as well. Keep one of them")
            rubrics[name], sources[name] = _rubric(fields), file
        except InputError:
            raise
        except ValueError as error:
            message = str(error)
            raise InputError(f"{file}: {message}{'' if message.endswith(('.', '?')) else '.'}") from None
    return rubrics


def _load(file: Path) -> dict[str, Any]:
    # Pasted text brings no-break spaces and tabs, and YAML takes neither as indentation.
    text, body = re.sub(r"\r\n?", "\n", read_text(file)).replace("\xa0", " ").expandtabs(2), ""
    if len(text) > _LONGEST_FILE:
        raise ValueError(f"has over {_LONGEST_FILE:,} characters, which is too much to send with every case")
    if file.suffix.lower() in (".md", ".markdown"):
        parts = _FRONT_MATTER.fullmatch(text)
        if not parts:
            raise ValueError("a rubric in Markdown starts with its version and levels between lines of ---")
        text, body = f"{parts[1]}\n{parts[2]}", parts[3].strip()
    documents = [value for value, _ in yaml_values(text, str(file))]
    if len(documents) != 1:
        raise ValueError("must hold one rubric")
    fields = _named(documents[0], _FIELDS, "a rubric")
    return fields | {"instructions": f"{_text(fields.get('instructions'), 'instructions')}\n{body}"}


def _rubric(fields: dict[str, Any]) -> Rubric:
    version = _text(fields.get("version"), "version").removeprefix("v")
    if not _VERSION.fullmatch(version):
        raise ValueError("needs a version of three numbers, such as 'version: 1.0.0'")
    inputs = [
        name.strip().lower() for item in _texts(fields.get("inputs"), "inputs") for name in item.split(",")
    ]
    for name in inputs:
        if name not in INPUTS:
            raise ValueError(
                f"'{name}' is not one of the inputs {', '.join(INPUTS)}.{did_you_mean(name, INPUTS)}"
            )
    shown = tuple(name for name in INPUTS if name in inputs) or ("question", "answer")
    levels = _levels(fields)
    listed = fields.get("examples") or []
    if not isinstance(listed, list):
        raise ValueError("'examples' must be a list, with a dash before each")
    examples = tuple(_example(item, f"example {at}", levels, shown) for at, item in enumerate(listed, 1))
    return Rubric(version, shown, _text(fields.get("instructions"), "instructions"), levels, examples)


def _levels(fields: dict[str, Any]) -> dict[str, str]:
    given = fields.get("levels")
    if not isinstance(given, dict):
        raise ValueError(
            "needs 'levels', with a line such as '5: what a reader can see' for 1 to 5, or pass and fail"
        )
    levels = {str(level).strip().lower(): _text(text, f"level {level}") for level, text in given.items()}
    typed = re.sub(r"\W+|to|_", " ", " ".join(_texts(fields.get("scale"), "scale")).lower()).split()
    scale = {"1 5": "1-5", "pass fail": "pass/fail"}.get(" ".join(typed))
    if typed and not scale:
        raise ValueError("'scale' must be 1-5 or pass/fail")
    wanted = _SCALES[scale or ("pass/fail" if levels.keys() & {"pass", "fail"} else "1-5")]
    if extra := [level for level in levels if level not in wanted]:
        raise ValueError(f"level {extra[0]} is not one of {', '.join(wanted)}")
    if missing := [level for level in wanted if not levels.get(level)]:
        raise ValueError(f"level {missing[0]} needs a description of what a reader can see at that level")
    return {level: levels[level] for level in wanted}


def _example(item: Any, place: str, levels: dict[str, str], inputs: tuple[str, ...]) -> Example:
    fields = _named(item, _EXAMPLE_FIELDS, place)
    texts = {
        name: (_texts if name in ("context", "reference") else _text)(value, f"'{name}' of {place}")
        for name, value in fields.items()
    }
    level = str(texts.get("level", "")).lower()
    if level not in levels:
        raise ValueError(f"{place} needs a 'level' that is one of {', '.join(levels)}")
    if unseen := [name for name in INPUTS if name in fields and name not in inputs]:
        raise ValueError(f"{place} has '{unseen[0]}', which the judge is not shown. Add it to 'inputs'")
    if not fields.keys() & set(inputs):
        raise ValueError(f"{place} has none of {', '.join(inputs)}")
    return msgspec.convert(texts | {"level": level}, Example)


def _named(value: Any, known: tuple[str, ...], what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be lines of 'field: value', with the fields {', '.join(known)}")
    fields = {str(name).strip().lower(): held for name, held in value.items()}
    for name in fields:
        if name not in known:
            hint = did_you_mean(name, known) or f" Its fields are {', '.join(known)}."
            raise ValueError(f"{what} has no field '{name}'.{hint}")
    return fields


def _text(value: Any, what: str) -> str:
    if isinstance(value, dict | list):
        raise ValueError(
            f"{what} must be text. Put it in quotes if it holds a colon or starts with a bracket"
        )
    return re.sub(r"(?<! ) +\n", "\n", "" if value is None else str(value)).strip()


def _texts(value: Any, what: str) -> tuple[str, ...]:
    return tuple(
        filter(None, (_text(item, what) for item in (value if isinstance(value, list) else [value])))
    )
