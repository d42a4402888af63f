"""What a gate checks, from flags or ragstage.toml."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from msgspec.structs import replace

from ragstage.compare.records import Rule
from ragstage.errors import InputError
from ragstage.formats.config import Config
from ragstage.metrics.names import criterion_of, spelled

FEWEST_CASES = 5
EVERY_RUBRIC = "rubric.*"


@dataclass(frozen=True)
class GateSettings:
    rules: tuple[Rule, ...] = ()
    metrics: tuple[str, ...] = ()
    """To hold against the baseline: all that both runs have, unless some are named."""
    max_drop: float | None = None
    min_cases: int | None = None
    strict: bool = False
    accept_changes: bool = False

    def cases_required(self, in_scope: int) -> int:
        """A handful of scores does not stand for a large test set."""
        return self.min_cases or max(FEWEST_CASES, min(20, in_scope // 10))


def merged_rules(
    config: Config, limits: Mapping[str, Mapping[str, float | str]], *, corrected: bool = False
) -> tuple[Rule, ...]:
    """`limits` holds, under "min", "max" and "target", values by METRIC or TAG:METRIC.

    Each takes the place of the same limit in a configured rule, or makes a new rule.
    """
    configured = config.section("gate.rules", list[Rule], [])
    rules = [replace(rule, metric=spelled(rule.metric)) for rule in configured]
    for kind, values in limits.items():
        for subject, value in (*_configured_limits(config, kind), *values.items()):
            tag, _, metric = subject.rpartition(":")
            blank = Rule(spelled(metric), tag=tag or None)
            same = (
                at
                for at, rule in enumerate(rules)
                if replace(rule, min=None, max=None, target=None, corrected=False) == blank
            )
            at = next(same, len(rules))
            rules[at : at + 1] = [
                replace(rules[at] if at < len(rules) else blank, **{kind: _number(value, subject)})
            ]
    for rule in rules:
        if (rule.min, rule.max, rule.target) == (None, None, None):
            raise InputError(
                f"The gate's rule for {rule.metric} checks nothing. Give it a min, a max or a target."
            )
    return tuple(
        replace(rule, corrected=True) if corrected and _can_be_corrected(rule) else rule for rule in rules
    )


def _configured_limits(config: Config, kind: str) -> list[tuple[str, Any]]:
    """Such as min = { mrr = 0.5 }, or min = ["mrr=0.5"] as the flag is typed."""
    given = config.section(f"gate.{kind}", cast(type[Any], dict[str, Any] | list[str] | str), {})
    if isinstance(given, dict):
        return list(given.items())
    pairs = (pair.partition("=") for pair in ([given] if isinstance(given, str) else given))
    return [(subject, value) for subject, _, value in pairs]


def _can_be_corrected(rule: Rule) -> bool:
    return criterion_of(rule.metric) is not None and rule.tag is None and rule.share_at_or_under is None


def _number(value: float | str, subject: str) -> float:
    text = str(value).strip().replace(",", ".")
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"The limit for {subject} must be a number such as 0.8, not '{value}'.")
    return number
