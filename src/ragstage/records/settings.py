"""The settings of a run, as stored with it. They hold no secret."""

import math
import os
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec.structs import fields, replace

from ragstage.errors import InputError
from ragstage.records.base import Record
from ragstage.records.trace import Trace

DEFAULT_K = 5
DEFAULT_CONCURRENCY = 8
_POSITIVE = ("k", "candidates", "concurrency", "repeat", "timeout", "rpm")
_LONGEST_TIMEOUT = 1e9
"""Takes the place of infinity, which JSON cannot hold."""


class JudgeSettings(Record, frozen=True):
    name: str = "local"
    base_url: str | None = None
    model_dir: str | None = None
    """A folder with the local judge's model files, in place of a download."""
    rubrics: str | None = None
    """A folder of rubric files."""
    concurrency: int = DEFAULT_CONCURRENCY
    rpm: float | None = None
    timeout: float = 60
    budget: float | None = None
    """US dollars."""
    price: tuple[float, float] | None = None
    """US dollars per million input and output tokens, for a model with no listed price."""
    key_variable: str | None = None
    """The environment variable that holds an LLM's key, in place of the protocol's usual one."""


class RunSettings(Record, frozen=True):
    cases: str | None = None
    pipeline: str | None = None
    url: str | None = None
    command: str | None = None
    traces: str | None = None
    corpus: str | None = None
    columns: dict[str, str] = {}
    """Our field names, each with the name that the file uses."""
    k: int | None = None
    candidates: int = 50
    metrics: tuple[str, ...] = ()
    judge: JudgeSettings = JudgeSettings()
    gold: bool = False
    probes: bool = True
    concurrency: int | None = None
    """None unless the user gave it. More than 1 lets sync Python steps run on threads."""
    timeout: float = 120
    tags: tuple[str, ...] = ()
    smoke: bool = False
    repeat: int = 1
    scheduler: str | None = None
    encoding: str | None = None
    """Of the files that are not Unicode."""

    @property
    def cases_at_once(self) -> int:
        return self.concurrency or DEFAULT_CONCURRENCY

    def k_at_work(self, trace: Trace, steps: Collection[str]) -> int:
        """Without -k, a long context that ragstage did not cut itself shows a larger k."""
        per_search = math.ceil(len(trace.context or ()) / max(len(trace.all_searches), 1))
        return self.k or max(DEFAULT_K, 0 if "retrieve" in steps else per_search)

    def without_pipeline(self) -> "RunSettings":
        return replace(self, pipeline=None, url=None, command=None)


Settings = TypeVar("Settings", RunSettings, JudgeSettings)


def checked(settings: Settings) -> Settings:
    """The settings in plain Python values, so that what is stored can be read. Others are refused."""
    values = {}
    for field in fields(settings):
        name, value = field.name, getattr(settings, field.name)
        value = plain(name, value, field.type)
        if name in _POSITIVE and value is not None and not value > 0:
            raise InputError(f"{name} must be more than 0, not {value}.")
        amounts = (value or ()) if name == "price" else [value] if name == "budget" and value else ()
        if not all(amount >= 0 for amount in amounts):
            raise InputError(f"{name} must be 0 or more, not {value}.")
        if name == "timeout":
            value = min(value, _LONGEST_TIMEOUT)
        values[name] = checked(value) if name == "judge" else value
    return replace(settings, **values)


def plain(name: str, value: Any, kind: Any) -> Any:
    """`value` as a `kind`, also where it only looks like one, as a NumPy number or a path does."""
    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=_builtin), kind, strict=False)
    except (TypeError, ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{name} cannot be {value!r}: {error}.") from None


def _builtin(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str(value)
    if hasattr(value, "__float__"):
        return float(value)
    raise TypeError(f"Unsupported type: {type(value).__name__}")
