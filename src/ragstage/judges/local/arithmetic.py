"""Amounts that an answer works out: the model cannot calculate, so it is told the result."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from ragstage.text.quantities import CURRENCIES, Quantity

_MOST_AMOUNTS = 30


def worked_out(result: Quantity, named: Sequence[Quantity], known: Sequence[Quantity]) -> str | None:
    """A sentence that gives `result` by one step of arithmetic, if there is such a step.

    Any two amounts of a passage would give too many results by chance, so the step must start from one that
    is `named` in the question or in the claim itself. The other may be one that is `known` from the passage.
    """
    for first in named[:_MOST_AMOUNTS]:
        for second in [*named[:_MOST_AMOUNTS], *known[:_MOST_AMOUNTS]]:
            if first.number == second.number or ":" in first.text + second.text:
                continue
            for size, kind, words in (*_steps(first, second), *_steps(second, first)):
                if size == result.size and result.kind in (kind, ""):
                    return f"{words} is {result.text}."
    return None


def _steps(one: Quantity, other: Quantity) -> Iterator[tuple[Decimal, str, str]]:
    """Each result's size and kind, and the step in words."""
    if one.kind == other.kind:
        yield one.size + other.size, one.kind, f"The total of {one.text} and {other.text}"
        yield one.size - other.size, one.kind, f"The difference between {one.text} and {other.text}"
    elif one.kind == "share":
        yield one.size * other.size / 100, other.kind, f"{one.text} of {other.text}"
    elif other.kind in tuple(CURRENCIES):
        yield Decimal(one.number) * other.size, other.kind, f"{one.text} at {other.text} each"
