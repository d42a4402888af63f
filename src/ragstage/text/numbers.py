"""One spelling for numbers, dates and times, so that two texts can be compared."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August", "September"),
    *("October", "November", "December"),
)
_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_TEENS = "sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORD_VALUES = {word: value for value, word in enumerate(f"{_ONES} {_TEENS}".split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SUFFIXES = {"k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9, "tn": 10**12}
_SMALL = "|".join(_WORD_VALUES)
_SCALE = "|".join(_SCALES)
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in MONTHS) + "|Sept"
_DIGITS = r"(?<![\w.])(?:\d{1,3}(?:,\d{3}){1,6}(?!\d)|\d{1,20})(?:\.\d{1,12})?(?!\d|\.\d)"

_BELOW_100 = rf"(?:(?:{_TENS.replace(' ', '|')})[ -](?:{'|'.join(_ONES.split()[1:10])})|{_SMALL})\b"
_IN_WORDS = re.compile(
    rf"\b(?:{_BELOW_100}|a(?= (?:{_SCALE})\b))(?: (?:{_SCALE})\b(?:(?: and)? {_BELOW_100})?)*", re.IGNORECASE
)
_SCALED = re.compile(rf"([$€£¥] ?)?({_DIGITS})(?:[ -]((?i:{_SCALE}))\b|([kKmMB]|bn|mn|tn)\b)?")
_CLOCK = re.compile(
    r"(?<![\d:.])([01]?\d|2[0-3])(?:(?:[:.]([0-5]\d))? ?([ap])(?:\.m\.|m\b)|:([0-5]\d|0)(?![\d:]))",
    re.IGNORECASE,
)
_ISO_DATE = re.compile(r"\b(\d{4})-(0[1-9]|1[0-2])-([0-3]\d)(?:T|\b)")
_DAY = r"([0-3]?\d)(?:st|nd|rd|th)?\b"
_DAY_FIRST = re.compile(rf"\b(?:the )?{_DAY}(?: of)? ({_MONTH})\b(?:\.?,? (\d{{4}})\b)?")
_MONTH_FIRST = re.compile(rf"\b({_MONTH})\.? {_DAY}(?:,? (\d{{4}})\b)?")
_PERCENT = re.compile(r"(?<=\d) ?(?:%|per ?cent\b)", re.IGNORECASE)
_DEGREES = re.compile(r"(?<=\d) ?(?:[°º]|degrees) ?([CF])\b")
_CURRENCIES = {"dollar": "$", "usd": "$", "euro": "€", "eur": "€", "gbp": "£"}
_AMOUNT = rf"{_DIGITS}(?: (?:{_SCALE}))?"
_MONEY = re.compile(rf"({_AMOUNT}) (dollar|usd|euro|eur|gbp)s?\b|\b(usd|eur|gbp) ({_AMOUNT})", re.IGNORECASE)

# Each unit's kind, its size in that kind's smallest unit, and its spellings.
_UNIT_TABLE = (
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
    ("imperial mass", 16, "lb"),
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
    ("share", 1, "%"),
    ("morning", 1, "am"),
    ("afternoon", 1, "pm"),
)
_UNITS = {name: (kind, size) for kind, size, names in _UNIT_TABLE for name in names.split()}
_QUANTITY = re.compile(
    rf"([$€£¥])? ?((?:(?<![^\s(])(?<!\d )[-−])?{_DIGITS})(?::(\d\d))?(?: ({_SCALE})\b)?"
    rf"(?:[ -]?(?:degrees )?({'|'.join(sorted(_UNITS, key=len, reverse=True))})s?(?![a-z]))?",
    re.IGNORECASE,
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


def respell(text: str) -> str:
    """The text with numbers in digits, and amounts, dates and times each in one style."""
    text = _IN_WORDS.sub(_from_words, text)
    if not re.search(r"\d", text):
        return text
    text = _ISO_DATE.sub(lambda found: _date(MONTHS[int(found[2]) - 1], found[3], found[1]) + " ", text)
    text = _MONTH_FIRST.sub(lambda found: _date(found[1], found[2], found[3]), text)
    text = _DAY_FIRST.sub(lambda found: _date(found[2], found[1], found[3]), text)
    text = _SCALED.sub(_from_digits, _CLOCK.sub(_time, text))
    text = _DEGREES.sub(lambda found: " degrees " + ("Celsius" if found[1] == "C" else "Fahrenheit"), text)
    text = _MONEY.sub(
        lambda found: _CURRENCIES[(found[2] or found[3]).lower()] + (found[1] or found[4]), text
    )
    return re.sub(r" +(?=[ .,](?!\w))| (?= )", "", _PERCENT.sub("%", text)).rstrip()


def quantities(respelled: str) -> Iterator[Quantity]:
    for found in _QUANTITY.finditer(respelled):
        currency, digits, minutes, scale, unit = found.groups()
        value = Decimal(digits.replace(",", "").replace("−", "-")) * _SCALES.get((scale or "").lower(), 1)
        number = _plain(value) + (f":{minutes}" if minutes and minutes != "00" else "")
        kind, size = _UNITS.get((unit or "").lower(), ("", 1))
        size_in_kind = value * size + Decimal(minutes or 0) / 60
        start, end = found.start(1 if currency else 2), found.end()
        yield Quantity(number, currency or kind, size_in_kind, respelled[start:end], start, end)


def _plain(value: Decimal) -> str:
    return f"{value.normalize():f}"


def _from_words(found: re.Match[str]) -> str:
    words = re.split("[ -]", found[0].casefold())
    if words == ["one"] and not next(quantities("1" + found.string[found.end() : found.end() + 14])).kind:
        return found[0]  # more often a pronoun than a number
    total = group = 0
    for word in words:
        if word == "hundred":
            group = max(group, 1) * 100
        elif word in _SCALES:
            total, group = total + max(group, 1) * _SCALES[word], 0
        else:
            group += _WORD_VALUES.get(word, 0)
    return str(total + group)


def _from_digits(found: re.Match[str]) -> str:
    currency, digits, scale, suffix = found.groups()
    if suffix == "m" and not currency:
        return found[0]  # metres or minutes
    factor = _SCALES.get((scale or "").lower()) or _SUFFIXES.get((suffix or "").lower(), 1)
    value = Decimal(digits.replace(",", "")) * factor
    for name in ("trillion", "billion", "million"):
        if value >= _SCALES[name] and value % (_SCALES[name] // 1000) == 0:
            return f"{currency or ''}{_plain(value / _SCALES[name])} {name}"
    return (currency or "") + (digits.replace(",", "") if factor == 1 else _plain(value))


def _date(month: str, day: str, year: str | None) -> str:
    name = next(name for name in MONTHS if name.startswith(month[:3]))
    return f"{name} {int(day)}" + (f", {year}" if year else "")


def _time(found: re.Match[str]) -> str:
    hour, minutes = int(found[1]), int(found[2] or found[4] or 0)
    half = f" {found[3].lower()}m" if found[3] else " pm" if hour > 12 else " am" if hour == 0 else ""
    return f"{(hour - 1) % 12 + 1}:{minutes:02}{half}"
