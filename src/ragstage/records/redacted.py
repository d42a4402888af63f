"""A run without its secrets, also where an earlier release stored them."""

from msgspec.structs import replace

from ragstage.records.run import Run
from ragstage.records.settings import RunSettings
from ragstage.redaction import HIDDEN, redact, redact_command, redact_url


def redact_run(run: Run) -> Run:
    """The settings come first, since their secrets may be repeated in the results."""
    return redact(replace(run, settings=redact_settings(run.settings)))


def redact_settings(settings: RunSettings) -> RunSettings:
    judge = settings.judge
    return replace(
        settings,
        command=settings.command and redact_command(settings.command),
        url=settings.url and redact_url(settings.url),
        scheduler=settings.scheduler and redact_url(settings.scheduler),
        judge=replace(judge, base_url=judge.base_url and redact_url(judge.base_url)),
    )


def has_hidden_parts(settings: RunSettings) -> bool:
    """Whether these stored settings lack something that running them again needs."""
    places = (settings.command, settings.url, settings.scheduler, settings.judge.base_url)
    return any(HIDDEN in place for place in places if place)
