"""Figures and notes, worded the same way in the reports of all `judge` commands."""

from ragstage.calibration.agreement.records import Figure
from ragstage.records.judgement import Usage
from ragstage.reports.blocks import Notes
from ragstage.reports.summary import usage_sentence
from ragstage.reports.wording import number


def brief(figure: Figure, *, signed: bool = False) -> str:
    """A figure and its interval, short enough for a cell of a table."""
    if figure.value is None:
        return "undefined"
    low, high = (f"{round(end or 0, 2) + 0.0:{'+' * signed}.2f}" for end in (figure.low, figure.high))
    return f"{number(figure.value, signed=signed)} ({low} to {high})"


def in_full(figure: Figure, *, signed: bool = False) -> str:
    return f"undefined: {figure.undefined}" if figure.value is None else brief(figure, signed=signed)


def notes_and_usage(notes: list[str], usage: Usage) -> Notes:
    return Notes([*notes, f"Used: {usage_sentence(usage)}."] if usage.calls or usage.cached else notes)
