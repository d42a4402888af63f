"""Lays out line charts in percent, so that they fill any width while their text keeps its size."""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

_MOST_MARKERS = 40
_MOST_REACH = 3

_DAY = 86_400


class ChartPoint(NamedTuple):
    x: float
    y: float | None
    """None leaves a gap in the line."""
    low: float | None = None
    high: float | None = None
    label: str = ""
    """Names the point where the pointer rests on it."""
    link: str | None = None


class LineSeries(NamedTuple):
    name: str
    points: Sequence[ChartPoint]


class Tick(NamedTuple):
    at: float
    label: str


class HatchedRange(NamedTuple):
    """A hatched range of the x axis."""

    start: float
    end: float
    label: str


class Marker(NamedTuple):
    x: float
    y: float
    title: str
    link: str | None
    shown: bool
    reach: float
    """How far to each side the pointer still means this point, and not its neighbour."""


class DrawnLine(NamedTuple):
    name: str
    path: str
    band: str
    markers: list[Marker]


class LineChart(NamedTuple):
    """For the `lines` macro of charts.html."""

    description: str
    lines: list[DrawnLine]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    limit: float | None
    """Where a dotted line runs across."""
    spans: list[HatchedRange]


class Axis(NamedTuple):
    low: float
    high: float

    def __call__(self, value: float) -> float:
        if self.high == self.low:
            return 50
        return round(min(max(100 * (value - self.low) / (self.high - self.low), 0), 100), 2)


def round_ticks(low: float, high: float) -> list[float]:
    """About five round values that enclose the range."""
    span = high - low or abs(high) or 1
    unit = 10 ** math.floor(math.log10(span / 4))
    step = next(size * unit for size in (1, 2, 2.5, 5, 10) if span / (size * unit) <= 4.001)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return [round(at * step, 12) for at in range(first, last + 1)]


def line_chart(
    description: str,
    series: Sequence[LineSeries],
    x_ticks: Sequence[Tick],
    *,
    bounds: tuple[float, float] = (0, 1),
    limit: float | None = None,
    spans: Sequence[HatchedRange] = (),
    spell: Callable[[float], str] = "{:.3g}".format,
) -> LineChart:
    """Up to four series, told apart by dashes and marker shapes. An infinite bound follows the data."""
    points = [point for one in series for point in one.points]
    xs = [point.x for point in points] + [tick.at for tick in x_ticks]
    ys = [
        y for point in points for y in (point.y, point.low, point.high) if y is not None and math.isfinite(y)
    ]
    ys += [] if limit is None else [limit]
    values = round_ticks(
        bounds[0] if math.isfinite(bounds[0]) else min(ys, default=0),
        bounds[1] if math.isfinite(bounds[1]) else max(ys, default=1),
    )
    across, down = Axis(min(xs, default=0), max(xs, default=0)), Axis(values[-1], values[0])
    return LineChart(
        description,
        [_line(one, across, down, spell) for one in series],
        [Tick(across(tick.at), tick.label) for tick in x_ticks],
        [Tick(down(value), spell(value)) for value in values],
        None if limit is None else down(limit),
        [HatchedRange(across(span.start), across(span.end), span.label) for span in spans],
    )


def time_ticks(first: float, last: float, step: int) -> list[Tick]:
    """For periods of `step` seconds since 1970, in UTC. Three short labels fit the narrowest chart."""
    span = last - first
    layout = "%b %d" if step >= _DAY or span > 6 * _DAY else "%a %Hh" if span >= _DAY else "%H:%M"
    moments = dict.fromkeys((first, first + span // (2 * step) * step, last))
    return [Tick(at, datetime.fromtimestamp(at, UTC).strftime(layout)) for at in moments]


def thinned(ticks: Sequence[Tick], most: int) -> list[Tick]:
    """Evenly spaced, and ending with the last."""
    return list(ticks[:: -max(math.ceil(len(ticks) / most), 1)])[::-1]


def _line(series: LineSeries, across: Axis, down: Axis, spell: Callable[[float], str]) -> DrawnLine:
    segments: list[list[ChartPoint]] = [[]]
    for point in series.points:
        if point.y is None:
            segments.append([])
        else:
            segments[-1].append(point)
    path, band, markers = "", "", []
    xs = sorted({across(point.x) for segment in segments for point in segment})
    reach = round(min([_MOST_REACH, *((b - a) / 2 for a, b in pairwise(xs))]), 3)
    for segment in filter(None, segments):
        path += "M" + " ".join(f"{across(point.x)},{down(point.y or 0)}" for point in segment)
        edges = [(point.x, point.high) for point in segment] + [
            (point.x, point.low) for point in segment[::-1]
        ]
        if corners := [f"{across(x)},{down(y)}" for x, y in edges if y is not None]:
            band += f"M{' '.join(corners)}Z"
        shown = len(series.points) <= _MOST_MARKERS or len(segment) == 1
        markers += [
            Marker(
                across(point.x),
                down(point.y or 0),
                _title(series.name, point, spell),
                point.link,
                shown,
                reach,
            )
            for point in segment
        ]
    return DrawnLine(series.name, path, band, markers)


def _title(name: str, point: ChartPoint, spell: Callable[[float], str]) -> str:
    title = f"{', '.join(filter(None, (name, point.label)))}: {spell(point.y or 0)}"
    if point.low is None or point.high is None:
        return title
    return f"{title} ({spell(point.low)} to {spell(point.high)})"
