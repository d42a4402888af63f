"""Amounts that an answer works out without showing how: the model cannot calculate, so it is told."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import permutations
from typing import NamedTuple

from ragstage.judges.local.tables import YEAR
from ragstage.text.quantities import CURRENCIES, Quantity

_MOST_AMOUNTS = 12
_MOST_TERMS = 6
# How many steps may be tried for a result of one, two, three and more significant digits.
_MOST_TRIES = (10, 30, 100, 400)
_MOVES = r"chang|gr[eo]w|(?:in|de)creas|r[io]se|f[ae]ll|drop|declin|up\b|down\b"
_CUES = {
    "total": r"total|(?:al)?together|combined|sum\b|in all\b|adds? up",
    "average": r"averag|mean\b",
    "difference": rf"difference|gap\b|more\b|less\b|\w+er than|sav(?:e|ing)|left\b|remain|{_MOVES}",
    "share": r"share|percent|margin|proportion",
    "change": _MOVES,
    "discount": r"discount|sale\b|off\b",
    "surcharge": r"tax|vat\b|surcharge",
}


class _Operation(NamedTuple):
    name: str
    size: Decimal
    kind: str
    words: str


def cues_in(text: str) -> set[str]:
    """The kinds of step that the text speaks of."""
    return {name for name, cue in _CUES.items() if re.search(rf"\b(?:{cue})", text, re.IGNORECASE)}


def worked_out(
    result: Quantity, named: Sequence[Quantity], known: Sequence[Quantity], cues: set[str]
) -> str | None:
    """A sentence that gives `result` by one step of arithmetic, if there is such a step.

    Enough tries would give any number by chance. So a step starts from an amount that the question or the
    answer has `named`, or else is of a kind that they ask for, and a result of few digits gets few tries.
    """
    if ":" in result.number:
        return None
    result = result._replace(number=result.number.lstrip("-"), size=abs(result.size))
    _, digits, exponent = Decimal(result.number).normalize().as_tuple()
    tries, last_digit = _MOST_TRIES[min(len(digits), 4) - 1], Decimal(10) ** min(int(exponent), 0)
    named = _distinct(named)[-_MOST_AMOUNTS:]
    known = _distinct(known)[: 2 * _MOST_AMOUNTS]
    others = [one for one in known if all(one.number != other.number for other in named)]
    mixed = (pair for one in named for other in others for pair in ((one, other), (other, one)))
    for steps in (
        [*(step for pair in permutations(named, 2) for step in _steps(*pair)), *_runs(named)],
        (step for pair in mixed for step in _steps(*pair) if step.name not in ("product", "quotient")),
        (step for step in _runs(known) if step.name in cues),
        (
            step
            for pair in permutations(others if cues else (), 2)
            for step in _steps(*pair)
            if step.name in cues
        ),
    ):
        fitting = [step for step in steps if _fits(step, result)]
        if len(fitting) > tries:
            continue
        for step in fitting:
            gap = abs(step.size - _size_beside(step, result))
            if not gap or (len(digits) > 1 and 2 * gap <= last_digit):
                return f"{step.words} is {result.text}."
    return None


def _distinct(amounts: Sequence[Quantity]) -> list[Quantity]:
    return list({one.number: one for one in amounts if one.size > 0 and ":" not in one.number}.values())


def _size_beside(step: _Operation, result: Quantity) -> Decimal:
    """The result in the step's own unit, or as its bare number if only one of them has a unit."""
    return result.size if step.kind == result.kind else Decimal(result.number)


def _fits(step: _Operation, result: Quantity) -> bool:
    """Whether the step's result is of the right kind and about the right size, so that it counts as a try."""
    if step.kind and result.kind and step.kind != result.kind:
        return False
    size = _size_beside(step, result)
    return (step.kind == "share") == (result.kind == "share") and size / 10 < step.size < size * 10


def _runs(amounts: Sequence[Quantity]) -> Iterator[_Operation]:
    """Totals and averages of amounts of one kind that follow each other, as in a list."""
    for kind in dict.fromkeys(one.kind for one in amounts):
        like = [one for one in amounts if one.kind == kind and not YEAR.fullmatch(one.text)]
        for start in range(len(like)):
            for end in range(start + 3, min(start + _MOST_TERMS, len(like)) + 1):
                total = sum((one.size for one in like[start:end]), Decimal(0))
                words = ", ".join(one.text for one in like[start:end])
                yield _Operation("total", total, kind, f"The total of {words}")
                yield _Operation("average", total / (end - start), kind, f"The average of {words}")


def _steps(one: Quantity, other: Quantity) -> Iterator[_Operation]:
    first, second, kind = one.text, other.text, other.kind
    if one.kind == kind and one.size > other.size:
        yield _Operation("total", one.size + other.size, kind, f"The total of {first} and {second}")
        yield _Operation(
            "difference", one.size - other.size, kind, f"The difference between {first} and {second}"
        )
    if YEAR.fullmatch(first) or YEAR.fullmatch(second) or kind == "share":
        return
    if one.kind == "share":
        part = one.size * other.size / 100
        yield _Operation("share", part, kind, f"{first} of {second}")
        yield _Operation("discount", other.size - part, kind, f"{second} less {first}")
        yield _Operation("surcharge", other.size + part, kind, f"{second} plus {first}")
        return
    if one.kind == kind:
        ratio = 100 * one.size / other.size
        yield _Operation("share", ratio, "share", f"{first} as a share of {second}")
        yield _Operation("change", abs(ratio - 100), "share", f"The change between {second} and {first}")
    count = Decimal(one.number)
    if kind in tuple(CURRENCIES) and one.kind != kind:
        yield _Operation("price", count * other.size, kind, f"{first} at {second} each")
    elif not one.kind:
        yield _Operation("product", count * other.size, kind, f"{first} times {second}")
    yield _Operation("quotient", count / Decimal(other.number), "", f"{first} divided by {second}")
