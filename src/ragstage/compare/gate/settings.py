"""What a gate checks, from flags or ragstage.toml."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, cast

from msgspec.structs import replace

from ragstage.compare.records import Rule
from ragstage.errors import InputError
from ragstage.formats.config import Config
from ragstage.records.base import Record
from ragstage.records.options import Names, Option, Pairs, options_of, settings_from

FEWEST_CASES = 5
EVERY_RUBRIC = "rubric.*"


_LIMIT = "[TAG:]METRIC=VALUE"


class GateSettings(Record, frozen=True):
    rules: tuple[Rule, ...] = ()
    """The configured rules, with `min`, `max`, `target` and `corrected` merged in by `gate_settings`."""
    min: Annotated[Pairs, Option("Fail under this; repeatable.", _LIMIT)] = {}
    max: Annotated[Pairs, Option("Fail over this; repeatable.", _LIMIT)] = {}
    target: Annotated[Pairs, Option("Warn short of this; repeatable.", _LIMIT)] = {}
    baseline: Annotated[str | None, Option("The run, or run file, to compare with.", "RUN")] = None
    metrics: Annotated[Names, Option("Hold only these to the baseline.", "METRIC", "--metric -m")] = ()
    max_drop: Annotated[
        float | None, Option("Fail on a larger drop, significant or not.", "DROP", least=0)
    ] = None
    min_cases: Annotated[int | None, Option("Fewest scored cases: 5 to 20 unless given.", "N", least=1)] = (
        None
    )
    corrected: Annotated[bool, Option("Use means corrected for the judge's errors.")] = False
    strict: Annotated[bool, Option("Fail when the data cannot tell.")] = False
    accept_changes: Annotated[bool, Option("Cases were removed or edited on purpose.")] = False

    def cases_required(self, in_scope: int) -> int:
        """A handful of scores does not stand for a large test set."""
        return self.min_cases or max(FEWEST_CASES, min(20, in_scope // 10))


GATE_OPTIONS = options_of(GateSettings)


def gate_settings(values: Mapping[str, object], config: Config) -> GateSettings:
    """Checked settings, from options by name and from the rules in the config."""
    settings = settings_from(GateSettings, values)
    return replace(settings, rules=_merged_rules(settings, config))


def _merged_rules(settings: GateSettings, config: Config) -> tuple[Rule, ...]:
    """Each limit takes the place of the same limit in a configured rule, or makes a new rule."""
    from ragstage.metrics.names import spelled

    configured = config.section("gate.rules", list[Rule], [])
    rules = [replace(rule, metric=spelled(rule.metric)) for rule in configured]
    for kind in ("min", "max", "target"):
        for subject, value in (*_configured_limits(config, kind), *getattr(settings, kind).items()):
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
        replace(rule, corrected=True) if settings.corrected and _can_be_corrected(rule) else rule
        for rule in rules
    )


def _configured_limits(config: Config, kind: str) -> list[tuple[str, Any]]:
    """Such as min = { mrr = 0.5 }, or min = ["mrr=0.5"] as the flag is typed."""
    given = config.section(f"gate.{kind}", cast(type[Any], dict[str, Any] | list[str] | str), {})
    if isinstance(given, dict):
        return list(given.items())
    pairs = (pair.partition("=") for pair in ([given] if isinstance(given, str) else given))
    return [(subject, value) for subject, _, value in pairs]


def _can_be_corrected(rule: Rule) -> bool:
    from ragstage.metrics.names import criterion_of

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
