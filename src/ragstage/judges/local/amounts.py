"""Whether two amounts are the same, though rounded, scaled or written in another unit."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from ragstage.judges.local.signs import may_be_negative
from ragstage.text.quantities import CURRENCIES, SCALES, Quantity, quantities

_SCALE_SIGNS = {"k": 10**3, "000": 10**3, "m": 10**6, "mm": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9}
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|KRW|CAD|AUD|NZD|HKD|SGD|SEK|NOK|DKK|PLN|ZAR|BRL|MXN"
_CURRENCY = rf"(?:(?:US ?)?[{CURRENCIES}]|\b(?:{_CODES})|dollars|euros)"
_CURRENCY_NAMES = {
    "$": r"\$|\b(?:usd|dollars)\b",
    "€": r"€|\beur(?:os)?\b",
    "£": r"£|\b(?:gbp|sterling)\b",
    "¥": r"¥|\b(?:jpy|yen)\b",
    "₹": r"₹|\b(?:inr|rupees)\b",
}
_SCALE_WORD = r"(thousand|lakh|million|crore|billion)"
_STATED_SCALE = re.compile(
    rf"(?:\b(?:in|how many) (?:{_CURRENCY} ?)?|(?<!\d ){_CURRENCY} ?|\(|, (?=\w+s of )){_SCALE_WORD}s?\b"
    rf"|(?<!\d)(?<!\d ){_CURRENCY}(?: ?(?:in )?['’]?)(k|000|mm?|[mb]n|b)s?\b(?!,\d)"
    r"|\((?:in )?['’]?(000|k|[mb]n)s?(?: [a-z]+)?\)",
    re.IGNORECASE,
)
_CALCULATED = re.compile(r"\b(?:round(?:ed)?|calculate|compute|estimate|ratio)\b", re.IGNORECASE)
_NUMBERS_THINGS = re.compile(r"\b(?:version|release|section|clause|chapter|rule|code)s?\b", re.IGNORECASE)
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "eighth": 8, "tenth": 10}
_FRACTION = re.compile(
    r"(?<![\w/.])(?:(a|one|\d\d?)[ -]?|(?=half))"
    rf"(?:({'|'.join(_PARTS)})s?|(?:/|(?:in|out of) (?:every )?)([1-9]\d?))\b(?!/)",
    re.IGNORECASE,
)
_BOUND = re.compile(
    r"(?i)(?<!no )(?<!not )\b(?:(?:just|slightly|a little|a bit) )?"
    r"(?:(over|above|more than)|under|below|(?:less|fewer) than) $"
)
# The factor between two kinds' smallest units, and where the first has the second's zero.
_TO_METRIC = {
    ("imperial length", "length"): (Decimal("25.4"), 0),
    ("imperial mass", "mass"): (Decimal(28_349_523), 0),
    ("fahrenheit", "celsius"): (Decimal(5) / 9, 32),
}
_CLOCK = ("morning", "afternoon")
# 5.4 rounds to 5, but nobody would call them the same amount.
_MOST_ROUNDING = Decimal("0.035")
# People call anything from 28% to 38% a third.
_LOOSE_FRACTION = 5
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


def stated_currency(text: str) -> str:
    """The sign of the one currency that words such as "(EUR m)" name, or nothing."""
    signs = [sign for sign, names in _CURRENCY_NAMES.items() if re.search(names, text, re.IGNORECASE)]
    return signs[0] if len(signs) == 1 else ""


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

    text = _with_pounds(with_fractions(text, known), known)
    is_priced = any(other.kind in _CURRENCY_NAMES for other in known)
    for one in reversed(list(quantities(text))):
        readings = [one]
        if not is_reference and one.size > 0 and may_be_negative(one, text):
            readings.append(one._replace(number=f"-{one.number}", size=-one.size))
        same = (
            other
            for reading in readings
            for other in known
            if other.number != one.number
            and any(agree(*both) for both in _comparable(reading, other, scale))
            and _is_on_its_side(one, other, text)
        )
        if equal := [
            other
            for other in known
            if other.number == one.number and (other.size == one.size or not (one.kind and other.kind))
        ]:
            # The model takes "210" to contradict "€210", and the other way round.
            kinds = {other.kind for other in equal}
            lacks_sign = not one.kind and kinds <= set(_CURRENCY_NAMES)
            adds_sign = one.kind in _CURRENCY_NAMES and kinds == {""} and not is_priced
            same = (other for other in equal if (lacks_sign or adds_sign) and not is_reference)
        if other := next(same, None):
            # A bound goes with the round figure: the exact one is not "just under" itself.
            is_exact = one.kind == other.kind and one.size != other.size and not other.is_rough
            bound = _bound(one, text) if is_exact else None
            text = text[: bound.start() if bound else one.start] + other.text + text[one.end :]
    return text


def _share(fraction: re.Match[str]) -> Decimal:
    above = int(fraction[1]) if fraction[1] and fraction[1].isdigit() else 1
    return Decimal(above) / (int(fraction[3]) if fraction[3] else _PARTS[fraction[2].lower()])


def fraction_for(amount: Quantity, passage: str) -> str | None:
    """A sentence that gives this percentage as the passage's fraction, such as "1 in 50", if it has one."""
    for found in _FRACTION.finditer(passage) if amount.kind == "share" else ():
        if abs(100 * _share(found) - amount.size) < Decimal("0.5"):
            return f"{found[0]} is {amount.text}."
    return None


def with_fractions(text: str, known: Sequence[Quantity]) -> str:
    """The text with "a quarter" or "3 in 5" written as the percentage or decimal that `known` has for it."""

    def written(found: re.Match[str]) -> str:
        share = _share(found)
        for other in known:
            percent = other.size if other.kind == "share" else other.size * 100
            if other.kind in ("share", "") and share < 1 and abs(percent - share * 100) < Decimal("0.5"):
                return other.text
        # As a percentage it is checked like one. Halves and quarters of a year are no shares.
        gaps = [
            abs(other.size - 100 * part)
            for other in known
            if other.kind == "share"
            for part in (share, 1 - share)
        ]
        is_share = (
            found[1] and share < 1 and (found.string.startswith(" of ", found.end()) or " in " in found[0])
        )
        return f"{share:.0%}" if is_share and gaps and min(gaps) > _LOOSE_FRACTION else found[0]

    return _FRACTION.sub(written, text)


def _with_pounds(text: str, known: Sequence[Quantity]) -> str:
    """Pounds are money or weight. The text with its own written as `known` has them."""
    if "£" not in text and " pound" not in text:
        return text
    prices = {other.number for other in known if other.kind == "£"}
    weighs = any(other.kind.endswith("mass") for other in known)
    in_words = {other.number for other in known if "pound" in other.text}
    for one in reversed(list(quantities(text))):
        amount, pound, _ = one.text.partition(" pound")
        if pound and (one.number in prices or (prices and not weighs)):
            text = f"{text[: one.start]}£{amount}{text[one.end :]}"
        elif one.kind == "£" and (one.number in in_words - prices or (in_words and not prices)):
            text = f"{text[: one.start]}{amount[1:]} pounds{text[one.end :]}"
    return text


def _comparable(one: Quantity, other: Quantity, scale: int | None) -> Iterator[tuple[_Value, _Value]]:
    """The two amounts in one unit, in each way that they can be read."""
    if ":" in one.number + other.number or not (one.size and other.size):
        return
    first, second = _value(one), _value(other)
    if one.kind == other.kind:
        yield first.times(one.size / first.size), second.times(other.size / second.size)
    elif one.kind and other.kind:
        if (size := _converted(other, one.kind)) is not None:
            # A conversion is rounded, so its last zeros are not meant.
            step = Decimal(10) ** int(first.size.normalize().as_tuple().exponent)
            yield first._replace(step=step), _Value(size * first.size / one.size, Decimal(0))
        return
    else:
        yield first, second
    if {one.kind, other.kind} == {"share", ""}:
        yield (first, second.times(100)) if one.kind else (first.times(100), second)
    elif scale:
        yield from ((first.times(scale), second), (first, second.times(scale)))


def _converted(quantity: Quantity, kind: str) -> Decimal | None:
    """Its size in the other system of units, if `kind` is of that system."""
    if found := _TO_METRIC.get((quantity.kind, kind)):
        return (quantity.size - found[1]) * found[0]
    found = _TO_METRIC.get((kind, quantity.kind))
    return quantity.size / found[0] + found[1] if found else None


@lru_cache(maxsize=8192)
def _value(quantity: Quantity) -> _Value:
    size = Decimal(quantity.number)
    step = Decimal(10) ** int(size.normalize().as_tuple().exponent)
    # The zeros of a small whole number are meant, as in the year 1900.
    is_round = quantity.is_rough or abs(size) >= (10**4 if quantity.kind else 10**5)
    return _Value(size, step if is_round else min(step, Decimal(1)))


def is_unknown(quantity: Quantity, known: Sequence[Quantity], text: str) -> bool:
    """Whether no known number is this one, or is near it where the text says that it rounds."""
    is_rough = bool(text) and quantity.is_rough
    is_decade = len(quantity.text) == 4 and text.startswith("0s", quantity.end - 1)
    return not any(
        other.number == quantity.number
        or (is_decade and other.text[:-1] == quantity.text[:-1])
        or (
            is_rough
            and abs(other.size - quantity.size) * 10 <= other.size
            and _is_on_its_side(quantity, other, text)
        )
        for other in known
    )


def is_count(amount: Quantity) -> bool:
    """An answer may count for itself, as in "there are 2 reasons"."""
    return not amount.kind and amount.size in range(13)


def is_firm(amount: Quantity, known: Sequence[Quantity], text: str) -> bool:
    """Whether a source should have this very figure: not so a count, a century, or a bound that it meets."""
    if is_count(amount) or text.startswith("th", amount.end):
        return False
    is_bound = _bound(amount, text)
    return not any(
        # A bare figure may stand under a caption that was not understood.
        (not other.kind and amount.number in (f"{other.number}000", f"{other.number}000000"))
        or (
            is_bound
            and other.kind == amount.kind
            and not other.is_rough
            and _is_on_its_side(amount, other, text)
        )
        for other in known
    )


def _bound(amount: Quantity, text: str) -> re.Match[str] | None:
    return _BOUND.search(text, max(amount.start - 20, 0), amount.start)


def _is_on_its_side(amount: Quantity, other: Quantity, text: str) -> bool:
    """£1.96 million is not "over £2 million"."""
    found = _bound(amount, text)
    return (
        not found
        or amount.kind != other.kind
        or (other.size > amount.size) == bool(found[1])
        or other.size == amount.size
    )


def has_other_scale(one: Quantity, other: Quantity) -> bool:
    """Whether it has the other's digits at another power of ten, which the model seldom notices."""
    if ":" in one.number + other.number or (one.kind and other.kind and one.kind != other.kind):
        return False
    ours, theirs = _value(one), _value(other)
    power = ours.size.adjusted() - theirs.size.adjusted()
    # A single digit matches by chance, and a bare figure may be meant in thousands or millions.
    is_unscaled = power % 3 == 0 and not (other if power > 0 else one).kind
    if is_unscaled or len(ours.size.normalize().as_tuple().digits) < 2:
        return False
    return bool(power) and ours.is_rounded(theirs.times(Decimal(10) ** power))


def has_other_unit(quantity: Quantity, known: Sequence[Quantity]) -> bool:
    # "4 pm" says nothing about "4 km".
    like = [one for one in known if not one.kind or (one.kind in _CLOCK) == (quantity.kind in _CLOCK)]
    same = [other for other in like if other.number == quantity.number]
    return bool(quantity.kind and same) and all(
        other.kind and (other.kind, other.size) != (quantity.kind, quantity.size) for other in same
    )
