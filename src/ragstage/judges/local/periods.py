"""Which year or month an amount belongs to. The model mixes up a row's columns, and a rise with a fall."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import combinations
from typing import NamedTuple

from ragstage.judges.local.signs import direction
from ragstage.judges.local.tables import YEAR
from ragstage.text.numbers import MONTHS
from ragstage.text.quantities import CURRENCIES, Quantity, quantities

# Not the year of "2023/24", or the month of a date.
_PERIOD = re.compile(rf"(?<![\d{CURRENCIES}/–-])\b(?:(?:19|20)\d\d|{'|'.join(MONTHS)})\b(?![/–.-]?\d| \d|%)")
_CLAUSE_END = re.compile(r"[,;] |[()]| (?:and|but|to|from|between|than|with|against|versus|vs\.?) ")
_COMPARES = re.compile(
    r"(?i)\b(?:from|than|against|versus|vs|compared|before|after|earlier|later"
    r"|previous|prior|last|next|since|until)\b"
)
_MOST_DATED = 40


class _Dated(NamedTuple):
    amount: Quantity
    period: int | None
    """A year, or the number of a month."""


def _dated(sentence: str) -> Iterator[_Dated]:
    is_of_one_period = len(set(_PERIOD.findall(sentence))) == 1 and not _COMPARES.search(sentence)
    for clause in [sentence] if is_of_one_period else _CLAUSE_END.split(sentence):
        periods = {int(one) if one.isdigit() else MONTHS.index(one) + 1 for one in _PERIOD.findall(clause)}
        amounts = [
            one for one in quantities(clause) if not YEAR.fullmatch(one.text) and ":" not in one.number
        ]
        is_clear = len(periods) == 1 and (is_of_one_period or len(amounts) == 1)
        yield from (_Dated(one, min(periods) if is_clear else None) for one in amounts)


def is_misdated(claim: str, passages: Sequence[str]) -> bool:
    """Whether the claim gives an amount of one period to another, for which that passage has its own."""
    stated = [one for one in _dated(claim) if one.period]
    rows = [list(_dated(passage)) for passage in passages] if stated else []
    for amount, period in stated:
        found = [(one.period, row) for row in rows for one in row if one.amount.number == amount.number]
        if found and all(
            other not in (None, period)
            and any((one.period, one.amount.kind) == (period, amount.kind) for one in row)
            for other, row in found
        ):
            return True
    return False


def is_reversed(claim: str, changes: Sequence[Quantity], passages: Sequence[str]) -> bool:
    """Whether the claim calls one of these worked-out `changes` a rise where it is a fall, or the reverse."""
    numbers = {one.number for one in changes if ":" not in one.number}
    for change in quantities(claim) if numbers else ():
        if change.number in numbers and (said := direction(change, claim)):
            dated = [one for passage in passages for one in _dated(passage) if one.period][:_MOST_DATED]
            moves = {
                (later.amount.size > earlier.amount.size) - (later.amount.size < earlier.amount.size)
                for earlier, later in combinations(sorted(dated, key=lambda one: one.period or 0), 2)
                if _is_change(change, earlier, later)
            }
            if moves == {-said}:
                return True
    return False


def _is_change(change: Quantity, earlier: _Dated, later: _Dated) -> bool:
    # Months more than half a year apart may lie on both sides of a new year.
    apart = (later.period or 0) - (earlier.period or 0)
    if earlier.amount.kind != later.amount.kind or not (earlier.amount.size > 0 and 0 < apart <= 6):
        return False
    gap = abs(Decimal(later.amount.number) - Decimal(earlier.amount.number))
    size = 100 * gap / Decimal(earlier.amount.number) if change.kind == "share" else gap
    last_digit = Decimal(10) ** -len(change.number.partition(".")[2])
    return gap == Decimal(change.number) or 2 * abs(size - Decimal(change.number)) <= last_digit
