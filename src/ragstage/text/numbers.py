"""Normalizes numbers, dates and times, so that two texts can be compared."""

import re
from decimal import Decimal
from itertools import pairwise

from ragstage.text.quantities import CURRENCIES, DIGIT_SPACES, DIGITS, SCALE, SCALES, plain_digits, quantities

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
_SUFFIXES = {"k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9, "tn": 10**12}
_SMALL = "|".join(_WORD_VALUES)
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in MONTHS) + "|Sept"

_BELOW_100 = rf"(?:(?:{_TENS.replace(' ', '|')})[ -](?:{'|'.join(_ONES.split()[1:10])})|{_SMALL})\b"
_IN_WORDS = re.compile(
    rf"\b(?:{_BELOW_100}|a(?= (?:{SCALE})\b))(?: (?:{SCALE})\b(?:(?: and)? {_BELOW_100})?)*", re.IGNORECASE
)
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_ORDINAL_VALUES = {word: value for value, word in enumerate(_ORDINALS.split(), 1)} | {
    re.sub("y$", "ie", word) + "th": value for word, value in _WORD_VALUES.items() if value > 12
}
# "A twenty-second delay" and "a thirtieth of it" are no ordinals. Small ones alone have other uses too.
_ORDINAL = re.compile(
    rf"\b(?<!\ba )(?:({_TENS.replace(' ', '|')})-({'|'.join(_ORDINALS.split()[:9])})"
    rf"|({'|'.join(word for word, value in _ORDINAL_VALUES.items() if value > 10)}))\b",
    re.IGNORECASE | re.ASCII,
)
_NUMBERED = r"(?i:part|type|stage|phase|class|grade|chapter|volume) "
# Capitals that often mean something else, such as I, IV and XL, count only after certain words, or never.
_ROMAN = re.compile(
    rf"\b(?:(War (?=I\b)|{_NUMBERED}(?=I?V\b)|[A-Z][a-z]+ (?=IV\b))"
    r"|(?=[IVXL]{2})(?!(?:IV|XL|L[IV]|XXX?)\b))"
    r"((?:XL|L?X{0,3})(?:IX|IV|V?I{0,3}))(?<=[IVXL])\b"
)
_SPAN = r"(?:minute|hour|day|week|month|year|decade)\b"
_FRACTION = re.compile(r"(?<![\w/.:-])(?:(\d{1,3})[ -])?([1357])/([248])(?![\w/]|[.,:]\d)")
_FRACTION_SIGNS = str.maketrans({"½": " 1/2", "¼": " 1/4", "¾": " 3/4"})
_TEX_SIGNS = {"times": "×", "cdot": "×", "div": "÷", "approx": "≈", "left": "", "right": ""}
# Paths and patterns have backslashes too.
_HAS_TEX = re.compile(
    r"\d\{,\}\d|\d\\[,%]|\\[$(\[] ?-?\d|\\(?:[dt]?frac|text|math|boxed)\w{0,2}\{"
    r"|[\d ]\\(?:times|cdot|div|approx)"
)
_TEX = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\{,\}|(?<=\d)\\,(?=\d)", ","),
        (r"\\(?:text(?:bf)?|math(?:bf|rm))\{([^{}]*)\}", r"\1"),
        (r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", lambda found: "/".join(map(_bracketed, found.groups()))),
        (r"\\boxed\{([^{}]*)\}", r"\1"),
        (rf"\\({'|'.join(_TEX_SIGNS)})(?![a-z])", lambda found: _TEX_SIGNS[found[1]]),
        (r"\\[()\[\],;]|\$\$|\\(?=[%$ ])", ""),
    )
]
# India, Switzerland and most of Europe each group digits in a way that can mean nothing else.
_GROUPED = re.compile(
    rf"(?<![\w.,'’])(\d\d?(?:,\d\d){{1,4}},\d{{3}}|\d{{1,3}}(?:['’{DIGIT_SPACES}]\d{{3}}){{1,4}}"
    r"|\d{1,3}(?:\.\d{3}){1,2}\.000|\d{1,3}(?:\.\d{3}){1,4}(?=,\d\d\b)"
    r"|\d{1,3}(?: \d{3}){1,4}(?=(?:,\d\d)? ?€(?! ?\d)))"
    r"(,\d\d|)(?![\w'’]|,\d)"
)
_BEFORE_DIGITS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        ("[‐‑−]", "-"),
        (rf"(?<![^\s({CURRENCIES}])(?<![\d%] )–(?=[{CURRENCIES}]?\.?\d)", "-"),
        # Not in "the price minus 5%", or "the test was negative 3 days later".
        (
            r"(^|\b(?:is|are|was|were|at|of|to|about|around|below|above) )(?:minus|negative) "
            r"(?=\d++(?! (?:hour|day|week|month|year|time)))",
            r"\1-",
        ),
        (rf"(?<=[{CURRENCIES}]) (?=\d)", ""),
        (r"\b(?-i:Rs)\.? ?(?=\d)", "₹"),
        (rf"\ban? ({_SPAN}) and a half\b", r"1.5 \1s"),
        (rf"\bhalf an? (?=(?:{SCALE}|cup|teaspoon|tablespoon|mile|inch|pound)\b|{_SPAN})", "0.5 "),
        (r"\bone(?= and a half\b)", "1"),
        # Not in "$9 a year", where it means each.
        (rf"(^|\b(?:for|within|lasts?|lasted|takes?|took|than|up to) )an? (?={_SPAN}(?!-))", r"\g<1>1 "),
        (rf"(?<![^\s({CURRENCIES}])\.(?=\d)", "0."),
        (rf"(?<![\d,.])(\d{{1,9}}),(?=\d\d? ?(?:%|€|(?:{SCALE})\b))", r"\1."),
        (r"\b(?:12 )?(?:noon|midday)\b", "12 pm"),
        (r"\b(at|until|by|after|before|to|from) (?:12 )?midnight\b", r"\1 12 am"),
        (r"\bFY ?['’]?(?=[0-4]\d\b(?![/-]\d))", "FY 20"),
        (r"\bFY(?=\d)", "FY "),
        (r"\b(?:US|CA?|AU?|NZ|HK|SG?)\$", "$"),
        (rf"([{CURRENCIES}])\(({DIGITS})\)", r"\1-\2"),
        (r"(?<=\d\s)(lakh|crore)s\b", r"\1"),
        (rf"([{CURRENCIES}] ?[\d.,]{{1,20}}) ?(?:mm|mil|mn|mio)\b", r"\1 million"),
        (rf"([{CURRENCIES}] ?[\d.,]{{1,20}}) (m|k|bn|b)\b(?!-)", r"\1\2"),
    )
]
# Only with a last group such as 000, since "120 135" may be two numbers.
_SPACED_THOUSANDS = re.compile(r"(?<![\w.,])(?<!\d\s)[1-9]\d{0,2}(?:\s\d{3})*\s0\d\d(?!\w|\s\d)")
_SCALED = re.compile(rf"([{CURRENCIES}] ?)?({DIGITS})(?:[ -]((?i:{SCALE}))\b|([kKmMB]|bn|mn|tn)\b)?")
_MINUS_FIRST = re.compile(rf"(?<![^\s(])(?:-|[Nn]egative )([{CURRENCIES}])(?=\d)")
_LABEL = re.compile(
    r"(?i)\b(?:flat|apartment|room|seat|gate|unit|suite|platform|form|section|class|figure|table|route) $"
)
_CLOCK = re.compile(
    r"(?<![\d:.])([01]?\d|2[0-3])(?:(?:[:.]([0-5]\d))? ?([ap])(?:\.m\.|m\b)|:([0-5]\d|0)(?![\d:]))",
    re.IGNORECASE,
)
_TIME_OF_DAY = re.compile(
    r"\b((?:at|to|by|from|until|past) (?:1[0-2]|[1-9])(?::[0-5]\d)?)(?: o['’]clock)?"
    r" in the (morning|afternoon|evening)\b"
)
_SPOKEN_TIME = re.compile(r"(?i)\b(?:(half) past|(?:a )?quarter (past|to)) (1[0-2]|[1-9])\b(?![.,:]\d|%)")
_LATE_END = re.compile(r" ?(?:[-–]|to|until) ?(?:1[3-9]|2[0-3]):\d")
_ISO_DATE = re.compile(r"\b(\d{4})-(0[1-9]|1[0-2])-([0-3]\d)(?:T|\b)")
_NUMERIC_DATE = re.compile(r"(?<![\w./-])(\d\d?)([./-])(\d\d?)\2((?:1[5-9]|20)\d\d)(?![\w/-]|\.\d)")
_DAY = r"([0-3]?\d)(?:st|nd|rd|th)?\b"
_DAY_FIRST = re.compile(rf"\b(?:the )?{_DAY}(?: of)? ({_MONTH})\b(?:\.?,? (\d{{4}})\b)?")
_MONTH_FIRST = re.compile(rf"\b({_MONTH})\.? {_DAY}(?:,? (\d{{4}})\b)?")
_PERCENT = re.compile(r"(?<=\d) ?(?:%|per ?cent\b)", re.IGNORECASE)
_BASIS_POINTS = re.compile(rf"({DIGITS})[ -]?basis[ -]points?\b", re.IGNORECASE)
_PENCE = re.compile(r"(?<![\w.:£])(\d\d?(?:\.\d{1,3})?)(?:p| pence)\b(?!\.m)")
_SCALED_RANGE = re.compile(
    rf"(?<![\w.,])(\d{{1,3}}(?:\.\d{{1,3}})?)"
    rf"(?=(?: ?[-–] ?| to )[{CURRENCIES}]?(\d{{1,3}}(?:\.\d{{1,3}})?)( [mb]illion)\b)"
)
_DEGREES = re.compile(r"(?<=\d) ?(?:[°º]|degrees) ?([CF])\b")
_CODES = {"usd": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹"}
_SIGNS = _CODES | {"dollar": "$", "us dollar": "$", "euro": "€", "yen": "¥", "rupee": "₹"}
_SIGNS |= {"pounds sterling": "£", "british pound": "£"}
_AMOUNT = rf"{DIGITS}(?: (?:{SCALE}))?"
_MONEY = re.compile(
    rf"({_AMOUNT}) ({'|'.join(_SIGNS)})s?\b|\b({'|'.join(_CODES)}) ({_AMOUNT})", re.IGNORECASE
)
# Not the sign of the next amount, of a heading such as "2023 € million", or a dollar that closes a formula.
_SIGN_AFTER = re.compile(rf"(?<![{CURRENCIES}])({_AMOUNT}) ?([€£¥₹])(?!\w|(?<= .)[(-]| (?:{SCALE}))")


def respell(text: str) -> str:
    """Writes numbers in digits, and amounts, dates and times each in one style."""
    for pattern, replacement in _TEX if _HAS_TEX.search(text) else ():
        text = pattern.sub(replacement, text)
    text = _GROUPED.sub(lambda found: re.sub(r"\D", "", found[1]) + found[2].replace(",", "."), text)
    for pattern, replacement in _BEFORE_DIGITS:
        text = pattern.sub(replacement, text)
    text = _IN_WORDS.sub(_from_words, _ORDINAL.sub(_from_ordinal, _ROMAN.sub(_from_roman, text)))
    text = text.translate(_FRACTION_SIGNS)
    if not re.search(r"\d", text):
        return text
    text = re.sub(r"(?<![\d.])(\d+) and a half\b", r"\1.5", _FRACTION.sub(_from_fraction, text))
    text = _SPOKEN_TIME.sub(_from_spoken_time, _TIME_OF_DAY.sub(_from_time_of_day, text))
    text = _NUMERIC_DATE.sub(_from_numeric_date, text)
    text = _SPACED_THOUSANDS.sub(lambda found: "".join(found[0].split()), text)
    text = _ISO_DATE.sub(lambda found: _date(MONTHS[int(found[2]) - 1], found[3], found[1]) + " ", text)
    text = _MONTH_FIRST.sub(lambda found: _date(found[1], found[2], found[3]), text)
    text = _DAY_FIRST.sub(lambda found: _date(found[2], found[1], found[3]), text)
    text = _SCALED_RANGE.sub(lambda found: found[1] + found[3] * (float(found[1]) < float(found[2])), text)
    text = _SCALED.sub(_from_digits, _CLOCK.sub(_time, text))
    text = _MINUS_FIRST.sub(r"\1-", _SIGN_AFTER.sub(r"\2\1", text))
    text = _BASIS_POINTS.sub(lambda found: f"{plain_digits(Decimal(found[1]) / 100)} percentage points", text)
    text = _PENCE.sub(lambda found: f"£{plain_digits(Decimal(found[1]) / 100)}", text)
    text = _DEGREES.sub(lambda found: " degrees " + ("Celsius" if found[1] == "C" else "Fahrenheit"), text)
    text = _MONEY.sub(lambda found: _SIGNS[(found[2] or found[3]).lower()] + (found[1] or found[4]), text)
    return re.sub(r" +(?=[ .,](?!\w))| (?= )", "", _PERCENT.sub("%", text)).strip()


def _bracketed(term: str) -> str:
    return (
        f"({term})" if re.search(r"\S ?(?:[-−+*/]|\\times|\\cdot|\\div) ", term) and "|" not in term else term
    )


def _from_words(found: re.Match[str]) -> str:
    words = re.split("[ -]", found[0].casefold())
    if words == ["one"] and not next(quantities("1" + found.string[found.end() : found.end() + 14])).kind:
        return found[0]  # more often a pronoun than a number
    total = group = 0
    for word in words:
        if word in ("dozen", "hundred"):
            group = max(group, 1) * SCALES[word]
        elif word in SCALES:
            total, group = total + max(group, 1) * SCALES[word], 0
        else:
            group += _WORD_VALUES.get(word, 0)
    return str(total + group)


def _from_ordinal(found: re.Match[str]) -> str:
    value = (
        _WORD_VALUES.get((found[1] or "").casefold(), 0) + _ORDINAL_VALUES[(found[2] or found[3]).casefold()]
    )
    return f"{value}{({1: 'st', 2: 'nd', 3: 'rd'} if value > 20 else {}).get(value % 10, 'th')}"


def _from_roman(found: re.Match[str]) -> str:
    values = [{"I": 1, "V": 5, "X": 10, "L": 50}[letter] for letter in found[2]]
    return f"{found[1] or ''}{sum(-one if one < after else one for one, after in pairwise([*values, 0]))}"


def _from_fraction(found: re.Match[str]) -> str:
    whole, above, below = (int(digits or 0) for digits in found.groups())
    return plain_digits(whole + Decimal(above) / below) if above < below else found[0]


def _from_time_of_day(found: re.Match[str]) -> str:
    return f"{found[1]} {'am' if found[2] == 'morning' else 'pm'}"


def _from_spoken_time(found: re.Match[str]) -> str:
    hour = int(found[3])
    if found[2] == "to":
        # A quarter to 12 pm is in the morning, and "from a quarter to 5 tonnes" is no time.
        is_time = hour < 12 and found.string.startswith((" am", " pm"), found.end())
        return f"{hour - 1 or 12}:45" if is_time else found[0]
    return f"{hour}:{30 if found[1] else 15}"


def _from_numeric_date(found: re.Match[str]) -> str:
    """Rewrites a date in digits, but only if its day cannot be taken for its month."""
    month, day = sorted((int(found[1]), int(found[3])))
    is_clear = 1 <= month <= 12 and (12 < day <= 31 or day == month)
    return _date(MONTHS[month - 1], str(day), found[4]) if is_clear else found[0]


def _from_digits(found: re.Match[str]) -> str:
    currency, digits, scale, suffix = found.groups()
    before = found.string[max(found.start() - 12, 0) : found.start()]
    if suffix and not currency and (suffix == "m" or _LABEL.search(before)):
        return found[0]  # metres or minutes, or a name such as "Flat 3B"
    factor = SCALES.get((scale or "").lower()) or _SUFFIXES.get((suffix or "").lower(), 1)
    value = Decimal(digits.replace(",", "")) * factor
    for name in ("trillion", "billion", "million"):
        if value >= SCALES[name] and value % (SCALES[name] // 1000) == 0:
            return f"{currency or ''}{plain_digits(value / SCALES[name])} {name}"
    return (currency or "") + (digits.replace(",", "") if factor == 1 else plain_digits(value))


def _date(month: str, day: str, year: str | None) -> str:
    name = next(name for name in MONTHS if name.startswith(month[:3]))
    return f"{name} {int(day)}" + (f", {year}" if year else "")


def _time(found: re.Match[str]) -> str:
    hour, minutes = int(found[1]), int(found[2] or found[4] or 0)
    # A leading zero, or a range that ends past 12, shows a clock of 24 hours.
    is_24_hour = found[1][0] == "0" or hour > 12 or _LATE_END.match(found.string, found.end())
    half = f" {found[3].lower()}m" if found[3] else (" am", " pm")[hour > 11] if is_24_hour else ""
    return f"{(hour - 1) % 12 + 1}:{minutes:02}{half}"
