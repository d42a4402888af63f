"""Finds the amounts and their units in text that `numbers.respell` has normalized."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

SCALES = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "lakh": 10**5,
    "million": 10**6,
    "crore": 10**7,
    "billion": 10**9,
    "trillion": 10**12,
}
SCALE = "|".join(SCALES)
CURRENCIES = "$€£¥₹"
DIGIT_SPACES = "\xa0\u2009\u202f"
"""The spaces with which typesetters group digits."""
DIGITS = r"(?<![\w.])(?:\d{1,3}(?:,\d{3}){1,6}(?!\d)|\d{1,20})(?:\.\d{1,12})?(?!\d|\.\d)"

# Each unit's kind, its size in that kind's smallest unit, and its spellings.
_UNIT_TABLE: tuple[tuple[str, int | Decimal, str], ...] = (
    ("time", 1, "millisecond ms"),
    ("time", 1000, "second sec"),
    ("time", 60_000, "minute min"),
    ("time", 3_600_000, "hour hr h"),
    ("time", 86_400_000, "day"),
    ("time", 604_800_000, "week"),
    ("calendar", 1, "month"),
    ("calendar", 12, "year yr"),
    ("calendar", 120, "decade"),
    ("length", 1, "millimeter millimetre mm"),
    ("length", 10, "centimeter centimetre cm"),
    ("length", 1000, "meter metre m"),
    ("length", 10**6, "kilometer kilometre km"),
    ("imperial length", 1, "inch inche"),
    ("imperial length", 12, "foot feet ft"),
    ("imperial length", 63_360, "mile mi"),
    ("mass", 1, "microgram mcg"),
    ("mass", 10**3, "milligram mg"),
    ("mass", 10**6, "gram g"),
    ("mass", 10**9, "kilogram kilo kg"),
    ("mass", 10**12, "tonne ton"),
    ("imperial mass", 1, "ounce oz"),
    ("imperial mass", 16, "pound lb"),
    ("volume", 1, "milliliter millilitre ml"),
    ("volume", 1000, "liter litre l"),
    ("spoon", 1, "teaspoon tsp"),
    ("spoon", 3, "tablespoon tbsp"),
    ("data", 1, "kilobyte kb"),
    ("data", 10**3, "megabyte mb"),
    ("data", 10**6, "gigabyte gb"),
    ("data", 10**9, "terabyte tb"),
    ("celsius", 1, "celsius"),
    ("fahrenheit", 1, "fahrenheit"),
    ("$", Decimal("0.01"), "cent"),
    ("share", 1, "%"),
    ("morning", 1, "am"),
    ("afternoon", 1, "pm"),
)
UNITS = {name: (kind, size) for kind, size, names in _UNIT_TABLE for name in names.split()}
_QUANTITY = re.compile(
    rf"([{CURRENCIES}])? ?((?:(?<![^\s({CURRENCIES}])(?<!\d )(?<!\d[{CURRENCIES}])[-−])?{DIGITS})"
    rf"(?::(\d\d))?(?: ({SCALE})\b)?"
    rf"(?:[ -]?(?:degrees )?({'|'.join(sorted(UNITS, key=len, reverse=True))})s?(?![a-z]))?",
    re.IGNORECASE,
)
_RANGE_END = re.compile(r"(?: ?[-–] ?| to )\d{1,3} (day|week|month|year|hour|minute)s\b")
_ROUGHLY = re.compile(
    r"(?:\b(?:about|around|approximately|roughly|nearly|almost|over|under|than) |[~≈] ?)$", re.IGNORECASE
)


class Quantity(NamedTuple):
    number: str
    """Its digits, with any scale word multiplied in: 1500000, 2.5, or 9:30."""
    kind: str
    """What it measures, or its currency sign. Empty for a bare number."""
    size: Decimal
    """Equal for equal amounts of one kind: 2 weeks and 14 days."""
    text: str
    start: int
    end: int
    is_rough: bool = False
    """Whether a word such as "about" stands before it."""


def quantities(respelled: str) -> Iterator[Quantity]:
    for found in _QUANTITY.finditer(respelled):
        currency, digits, minutes, scale, unit = found.groups()
        value = Decimal(digits.replace(",", "").replace("−", "-")) * SCALES.get((scale or "").lower(), 1)
        number = plain_digits(value) + (f":{minutes}" if minutes and minutes != "00" else "")
        if not (unit or currency) and (ends := _RANGE_END.match(respelled, found.end())):
            unit = ends[1]  # the 2 of "2 to 3 weeks"
        kind, size = UNITS.get((unit or "").lower(), ("", 1))
        size_in_kind = value * size + Decimal(minutes or 0) / 60
        start, end = found.start(1 if currency else 2), found.end()
        is_rough = bool(_ROUGHLY.search(respelled, max(start - 16, 0), start))
        yield Quantity(number, currency or kind, size_in_kind, respelled[start:end], start, end, is_rough)


def plain_digits(value: Decimal) -> str:
    return f"{value.normalize():f}"
