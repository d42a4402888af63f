"""Numbers and snippets, spelled the same way in every report."""

import math

from ragstage.text.wording import count as count
from ragstage.text.wording import snippet as snippet


def number(value: float | None, *, signed: bool = False, scale: float = 1) -> str:
    """Spells a value with three decimals, or more if `scale`, its usual size, is small."""
    if value is None:
        return "-"
    decimals = min(max(3, 2 - math.floor(math.log10(scale))), 12)
    # Rounded twice, so that a mean such as 0.8205 reads the same in whatever order it was summed.
    return f"{round(round(value, 12), decimals) + 0.0:{'+' if signed else ''}.{decimals}f}"


def interval(low: float | None, high: float | None, *, signed: bool = False, scale: float = 1) -> str:
    return "-" if low is None else " to ".join(number(end, signed=signed, scale=scale) for end in (low, high))


def two_digits(value: float, largest: float) -> str:
    """Spells a value with two decimals, or two significant digits if even `largest` would read as zero."""
    return format(value, ".2g" if 0 < abs(largest) < 0.005 else ".2f")


def percent(share: float) -> str:
    """Whole percent, with a decimal near the ends. Only none reads as 0, and only all as 100."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def dollars(cost: float | None) -> str:
    """Whole cents from 10 cents on. What was paid for never reads as free."""
    if cost is None:
        return "unknown"
    return f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${max(cost, 0.0001):.4f}"


def when(iso: str) -> str:
    return f"{iso[:10]} {iso[11:16]} UTC" if iso else ""
