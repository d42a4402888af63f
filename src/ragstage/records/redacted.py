"""A run without its secrets, also where an earlier release stored them."""

import re

from msgspec.structs import replace

from ragstage.records.run import Run
from ragstage.records.settings import RunSettings
from ragstage.redaction import HIDDEN, redact, redact_command, redact_url

_VARIABLE = re.compile(r"[A-Z_][A-Z\d_]*|[a-z_]+")


def redact_run(run: Run) -> Run:
    """The settings come first, since their secrets may be repeated in the results."""
    header = redact(replace(run, settings=redact_settings(run.settings), cases=[]))
    return replace(header, cases=[redact(result) for result in run.cases])  # singly, which takes less memory


def redact_settings(settings: RunSettings) -> RunSettings:
    judge = settings.judge
    # A slip in the shell gives the key in place of its name.
    variable = judge.key_variable and (
        judge.key_variable if _VARIABLE.fullmatch(judge.key_variable) else HIDDEN
    )
    return replace(
        settings,
        command=settings.command and redact_command(settings.command),
        url=settings.url and redact_url(settings.url),
        scheduler=settings.scheduler and redact_url(settings.scheduler),
        judge=replace(judge, base_url=judge.base_url and redact_url(judge.base_url), key_variable=variable),
    )


def has_hidden_parts(settings: RunSettings) -> bool:
    """Whether these stored settings lack something that running them again needs."""
    places = (
        settings.command,
        settings.url,
        settings.scheduler,
        settings.judge.base_url,
        settings.judge.key_variable,
    )
    return any(HIDDEN in place for place in places if place)
