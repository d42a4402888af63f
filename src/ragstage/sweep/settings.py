"""What a sweep is asked: the values to try, the metric to improve, and the limits to keep."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, NamedTuple

import msgspec

from ragstage.errors import InputError
from ragstage.formats.values import native
from ragstage.records.base import Record
from ragstage.records.options import Names, Option, Pairs, options_of
from ragstage.records.params import OWN_PARAMS, Params, read_value, spell_value
from ragstage.records.settings import RUN_OPTIONS

MOST_SETTINGS = 1000
_VALUE = re.compile(r"""\s*(?:"(?:\\.|[^"\\])*"|'[^']*'|\[[^][]*\]|\{[^{}]*\})\s*(?=,|$)|[^,]+""")


class SweepSettings(Record, frozen=True):
    vary: Annotated[Names, Option("The values to try for a parameter; repeatable.", "NAME=A,B,C")] = ()
    maximize: Annotated[
        str | None, Option("The metric to improve: correctness, or else context.recall.", "METRIC")
    ] = None
    minimize: Annotated[str | None, Option("In place of --maximize.", "METRIC")] = None
    max: Annotated[Pairs, Option("Rule out settings with a higher mean; repeatable.", "METRIC=VALUE")] = {}
    min: Annotated[Pairs, Option("Rule out settings with a lower mean; repeatable.", "METRIC=VALUE")] = {}
    full_grid: Annotated[bool, Option("Run every setting on every case.")] = False


SWEEP_OPTIONS = options_of(SweepSettings)


class Limit(NamedTuple):
    metric: str
    bound: float
    direction: int
    """1 for a lowest mean, and -1 for a highest."""

    def __str__(self) -> str:
        return f"{self.metric} {'>=' if self.direction > 0 else '<='} {self.bound:g}"


def limits_of(settings: SweepSettings) -> list[Limit]:
    limits = []
    for flag, direction, pairs in (("--max", -1, settings.max), ("--min", 1, settings.min)):
        for metric, text in pairs.items():
            bound = read_value(text)
            with suppress(ValueError):
                bound = float(text)
            if not (isinstance(bound, float) and math.isfinite(bound)):
                raise InputError(f"{flag} {metric} must be a number, not '{text}'.")
            limits.append(Limit(metric, bound, direction))
    return limits


def read_vary(typed: Iterable[str]) -> dict[str, list[object]]:
    """Reads each NAME=A,B,C. A value with a comma in it is quoted."""
    vary: dict[str, list[object]] = {}
    for pair in typed:
        name, _, listed = map(str.strip, pair.partition("="))
        texts = _VALUE.findall(listed)
        if len(texts) == 1 and listed.startswith("[") and listed.endswith("]"):  # as ragstage.toml lists them
            texts = _VALUE.findall(listed[1:-1])
        if not (name and texts):
            raise InputError(f"--vary needs a name and its values, such as k=2,4,8, not '{pair}'.")
        vary.setdefault(name, []).extend(read_value(text) for text in texts if text.strip())
    return vary


class Grid:
    """Every combination of the values. Any Python object may be one: it is recorded by a name."""

    def __init__(self, vary: Mapping[str, Iterable[object]]) -> None:
        self._originals: dict[tuple[str, str], object] = {}
        self.values: dict[str, list[object]] = {}
        for name, values in vary.items():
            if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
                raise InputError(f"vary needs a list of values for {name}, not {values!r}.")
            labels = (self.label(name, value) for value in itertools.islice(values, MOST_SETTINGS + 1))
            self.values[name] = list({spell_value(label): label for label in labels}.values())
        size = math.prod(map(len, self.values.values()))
        if not (self.values and size):
            raise InputError("Name the values to try, such as --vary k=2,4,8.")
        if size > MOST_SETTINGS:
            raise InputError(f"These values make over {MOST_SETTINGS:,} settings. Try fewer at once.")

    def label(self, name: str, value: object) -> object:
        """The JSON value that stands for `value` in runs and reports."""
        if name in OWN_PARAMS and value is not None:
            return RUN_OPTIONS[name].parse(value)
        try:
            plain = native(value)
            label = msgspec.json.decode(msgspec.json.encode(plain))
            label = str(plain) if label is None and plain is not None else label  # such as infinity
        except TypeError:
            kind = getattr(value, "__name__", type(value).__name__)
            labels = (kind + f"#{number}" * (number > 1) for number in itertools.count(1))
            label = next(one for one in labels if self._originals.get((name, one), value) is value)
        self._originals[name, spell_value(label)] = value
        return label

    def originals(self, params: Params) -> Params:
        return {name: self._originals.get((name, spell_value(one)), one) for name, one in params.items()}

    def settings(self) -> list[Params]:
        """Those that differ only in k or candidates come together, since they share a build."""
        names = sorted(self.values, key=lambda name: name in OWN_PARAMS)
        points = (
            dict(zip(names, one, strict=True))
            for one in itertools.product(*(self.values[name] for name in names))
        )
        return [{name: point[name] for name in self.values} for point in points]
