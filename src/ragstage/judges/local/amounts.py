"""Whether two amounts are the same, though rounded, scaled or written in another unit."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from ragstage.text.quantities import SCALES, Quantity, quantities

_SCALE_SIGNS = {"k": 10**3, "000": 10**3, "m": 10**6, "mm": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9}
_CURRENCY = r"(?:(?:US ?)?[$€£¥]|USD|EUR|GBP|CHF|dollars|euros)"
_STATED_SCALE = re.compile(
    rf"(?:\b(?:in|how many) (?:{_CURRENCY} ?)?|{_CURRENCY} ?|\()(thousand|million|billion)s?\b"
    rf"|(?<!\d)(?<!\d ){_CURRENCY} ?(?:in )?['’]?(k|000|mm?|[mb]n|b)s?\b|\((?:in )?['’]?(000|[mb]n)s?\)",
    re.IGNORECASE,
)
_CALCULATED = re.compile(r"\b(?:round(?:ed)?|calculate|compute|estimate|ratio)\b", re.IGNORECASE)
_NUMBERS_THINGS = re.compile(r"\b(?:version|release|section|clause|chapter|rule|code)s?\b", re.IGNORECASE)
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "eighth": 8, "tenth": 10}
_FRACTION = re.compile(
    r"(?<![\w/.])(?:(a|one|\d\d?)[ -]?|(?=half))"
    rf"(?:({'|'.join(_PARTS)})s?|(?:/|in |out of )([1-9]\d?))\b(?!/)",
    re.IGNORECASE,
)
_ROUGHLY = re.compile(r"\b(?:about|around|approximately|roughly|nearly|almost|over|under|than) $")
# 5.4 rounds to 5, but nobody would call them the same amount.
_MOST_ROUNDING = Decimal("0.035")
# A calculation that rounds its steps ends a little off.
_CALCULATION_SLACK = Decimal("0.005")


class _Value(NamedTuple):
    size: Decimal
    step: Decimal
    """What its last digit is worth."""

    def times(self, factor: Decimal | int) -> "_Value":
        return _Value(self.size * factor, self.step * factor)

    def is_rounded(self, exact: "_Value") -> bool:
        gap = abs(self.size - exact.size)
        is_near = gap <= abs(self.size) * _MOST_ROUNDING or 0 < abs(self.size) < Decimal("0.1")
        return not gap or (self.step > exact.step and 2 * gap <= self.step and is_near)


def stated_scale(text: str) -> int | None:
    """The factor that words such as "in millions" or "($000)" give to the numbers that they head."""
    found = _STATED_SCALE.search(text)
    return (SCALES | _SCALE_SIGNS)[found[found.lastindex or 0].lower()] if found else None


def restated(text: str, known: Sequence[Quantity], question: str = "", *, is_reference: bool = False) -> str:
    """The text with each amount written as `known` has it: "2 weeks" as "14 days", "0.415" as "41.5%".

    A claim may round what its source says. A reference may also be more exact than the answer.
    """
    scale, rounds = stated_scale(question), not _NUMBERS_THINGS.search(f"{question} {text}")
    slack = _CALCULATION_SLACK if is_reference and _CALCULATED.search(question) else 0

    def agree(ours: _Value, theirs: _Value) -> bool:
        if not rounds:
            return ours.size == theirs.size
        is_close = abs(ours.size - theirs.size) <= abs(ours.size) * slack and min(ours.step, theirs.step) != 1
        return is_close or ours.is_rounded(theirs) or (is_reference and theirs.is_rounded(ours))

    text = with_fractions(text, known)
    for one in reversed(list(quantities(text))):
        if any(
            other.number == one.number and (other.size == one.size or not (one.kind and other.kind))
            for other in known
        ):
            continue
        others = (other for other in known if other.number != one.number)
        same = (other for other in others if any(agree(*both) for both in _comparable(one, other, scale)))
        if other := next(same, None):
            text = text[: one.start] + other.text + text[one.end :]
    return text


def with_fractions(text: str, known: Sequence[Quantity]) -> str:
    """The text with "a quarter" or "3 in 5" written as the percentage or decimal that `known` has for it."""

    def written(found: re.Match[str]) -> str:
        above = int(found[1]) if found[1] and found[1].isdigit() else 1
        share = Decimal(above) / (int(found[3]) if found[3] else _PARTS[found[2].lower()])
        for other in known:
            percent = other.size if other.kind == "share" else other.size * 100
            if other.kind in ("share", "") and share < 1 and abs(percent - share * 100) < Decimal("0.5"):
                return other.text
        return found[0]

    return _FRACTION.sub(written, text)


def _comparable(one: Quantity, other: Quantity, scale: int | None) -> Iterator[tuple[_Value, _Value]]:
    """The two amounts in one unit, in each way that they can be read."""
    if ":" in one.number + other.number or not (one.size and other.size):
        return
    first, second = _value(one), _value(other)
    if one.kind == other.kind:
        yield first.times(one.size / first.size), second.times(other.size / second.size)
    elif one.kind and other.kind:
        return
    else:
        yield first, second
    if {one.kind, other.kind} == {"share", ""}:
        yield (first, second.times(100)) if one.kind else (first.times(100), second)
    elif scale:
        yield from ((first.times(scale), second), (first, second.times(scale)))


def _value(quantity: Quantity) -> _Value:
    size = Decimal(quantity.number)
    step = Decimal(10) ** int(size.normalize().as_tuple().exponent)
    # The zeros of a small whole number are meant, as in the year 1900.
    return _Value(size, step if abs(size) >= (10**4 if quantity.kind else 10**5) else min(step, Decimal(1)))


def is_unknown(quantity: Quantity, known: Sequence[Quantity], text: str) -> bool:
    """Whether no known number is this one, or is near it where the text says that it rounds."""
    is_rough = _ROUGHLY.search(text[max(quantity.start - 16, 0) : quantity.start].lower())
    return not any(
        other.number == quantity.number or (is_rough and abs(other.size - quantity.size) * 10 <= other.size)
        for other in known
    )


def has_other_unit(quantity: Quantity, known: Sequence[Quantity]) -> bool:
    same = [other for other in known if other.number == quantity.number]
    return bool(quantity.kind and same) and all(
        other.kind and (other.kind, other.size) != (quantity.kind, quantity.size) for other in same
    )
