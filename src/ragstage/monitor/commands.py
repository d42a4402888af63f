"""`ragstage monitor`, and the options that `serve` shares with it."""

import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from ragstage.commands import options
from ragstage.commands.config import was_typed
from ragstage.commands.output import print_json
from ragstage.errors import INTERRUPTED, IncompleteError, InputError
from ragstage.reports.progress import notice, progress

if TYPE_CHECKING:
    from ragstage.monitor.files import Outcome
    from ragstage.monitor.records import Alert, MonitorSettings
    from ragstage.store.database import Database


_ALERTED = 1
_PERIODS_ON_SCREEN = {"day": 14, "hour": 24}


sample_option = click.option(
    "--sample",
    metavar="SHARE",
    type=float,
    default=1,
    help="The share of traces to keep and score.",
)
retention_option = click.option(
    "--retention",
    metavar="DAYS",
    type=float,
    help="How long traces are kept, 30 at first. It is remembered.",
)
backlog_option = click.option(
    "--backlog",
    metavar="N",
    type=click.IntRange(1),
    default=10_000,
    help="Turn exporters away while so many traces wait.",
)
k_option = click.option(
    "-k", metavar="N", type=click.IntRange(1), help="Chunks that enter the prompt: all unless given."
)
webhook_option = click.option(
    "--webhook", metavar="URL", envvar="RAGSTAGE_WEBHOOK", show_envvar=True, help="Where to POST each alert."
)
catch_up_option = click.option(
    "--catch-up", is_flag=True, help="Also judge kept traces that this judge has not scored."
)
budget_option = click.option(
    "--daily-budget",
    "--budget",
    "budget",
    metavar="USD",
    type=options.Number(0),
    help="For an LLM judge, each day.",
)


def monitor_settings(context: click.Context) -> "MonitorSettings":
    """Gathers whichever of its options the running command declares."""
    from ragstage.monitor.records import MonitorSettings

    given = {name: context.params.get(name) for name in MonitorSettings.__struct_fields__}
    given |= {
        "judge": options.judge_settings(context),
        "columns": options.pairs(given["columns"] or (), "--map"),
    }
    return MonitorSettings(**{name: value for name, value in given.items() if value is not None})


@click.command()
@click.argument(
    "logs",
    nargs=-1,
    metavar="[TRACES]...",
    help="Logs of trace lines or OTLP JSON. With none, only the report.",
)
@click.option("--follow", "-f", is_flag=True, help="Keep reading as the logs grow and rotate.")
@sample_option
@retention_option
@k_option
@click.option(
    "--reference-days",
    metavar="N",
    type=click.IntRange(1, 3650),
    help="Days of reference, 7 at first. It is remembered.",
)
@click.option("--reference-from", metavar="DATE", help="Start the reference period here. It is remembered.")
@webhook_option
@catch_up_option
@options.columns
@options.scheduler
@options.judge
@budget_option
@click.option(
    "--by",
    type=click.Choice(["hour", "day"], case_sensitive=False),
    default="day",
    help="The length of a period.",
)
@click.option("--tag", metavar="TAG", help="Only the traces with this tag.")
@click.option(
    "--last",
    metavar="N",
    type=click.IntRange(1),
    help="Periods to show: 14 days or 24 hours, and all in JSON.",
)
@click.option("--add", metavar="ALERT", type=int, help="Add this alert's examples to a test set.")
@click.option("--to", metavar="FILE", type=Path, help="The test set, for --add.")
@options.encoding
@options.json
@options.judging(without=("rubrics", "budget"))
@click.pass_context
def monitor(
    context: click.Context,
    /,
    logs: tuple[str, ...],
    follow: bool,
    retention: float | None,
    reference_days: int | None,
    reference_from: str | None,
    by: Literal["hour", "day"],
    tag: str | None,
    last: int | None,
    add: int | None,
    to: Path | None,
    json: bool,
    **_: object,
) -> None:
    """Score a sample of production traces, and alert on drift. Exits with 1 on an alert."""
    from msgspec.structs import replace

    from ragstage.monitor.alerts import choose_reference
    from ragstage.monitor.overview import overview
    from ragstage.monitor.report import print_monitor
    from ragstage.monitor.watch import choose_retention, expire
    from ragstage.store.database import Database

    if follow and not logs:
        raise InputError("Name the logs to follow: ragstage monitor TRACES... --follow")
    if to and add is None and was_typed(context, "to"):
        raise InputError(f"Name the alert whose examples go there: ragstage monitor --add ALERT --to {to}")
    with Database() as database:
        if add is not None:
            _add(database, add, to, json)
            return
        with progress("Testing for drift"):
            choose_reference(database, reference_days, reference_from)
        outcome = _read(logs, monitor_settings(context), database, follow, json) if logs else None
        with progress("Summing up"):
            if not logs:
                choose_retention(database, retention)
                expire(database)
            periods = last or (None if json else _PERIODS_ON_SCREEN[by])
            report = overview(database, by, tag, periods)
    report = replace(report, intake=outcome.intake) if outcome else report
    if json:
        print_json(report)
    else:
        print_monitor(report, read_files=bool(logs))
    if any(alert.ended is None for alert in report.alerts) or (outcome and outcome.new_alerts):
        if outcome and outcome.incomplete:
            notice(outcome.incomplete)
        sys.exit(_ALERTED)
    if outcome and outcome.incomplete:
        raise IncompleteError(outcome.incomplete)


def _read(
    logs: tuple[str, ...],
    settings: "MonitorSettings",
    database: "Database",
    follow: bool,
    json: bool,
) -> "Outcome":
    import asyncio

    from ragstage.monitor.alerts import with_examples
    from ragstage.monitor.files import Outcome, follow_logs, reading, score_backlog
    from ragstage.monitor.report import describe, intake_sentence
    from ragstage.monitor.watch import Voice, Watch
    from ragstage.reports.screen import printable

    results = sys.stdout

    def alerted(alert: "Alert") -> None:
        with redirect_stdout(results):
            if json:
                print_json({"state": alert.state, "alert": with_examples(database, alert)})
            else:
                print(printable(describe(alert)))
            results.flush()

    async def work() -> Outcome:
        async with Watch(settings, database, "files", voice) as watch:
            with progress("Reading (MB)") as advance:
                await reader.read(advance)
            if follow:
                notice(f"{intake_sentence(reader.intake)} Following; Ctrl-C stops.")
                await follow_logs(reader, watch)
            with progress("Scoring") as advance:
                return await score_backlog(watch, database, reader.intake, advance)

    voice = Voice(notice, describe, alerted)
    signal.signal(signal.SIGTERM, _as_ctrl_c)
    # What a judge of the user's prints must not end up among the results.
    with reading(logs, settings, database, voice, follow=follow) as reader, redirect_stdout(sys.stderr):
        try:
            return asyncio.run(work())
        except KeyboardInterrupt:
            if follow:
                return Outcome(reader.intake, [], None)
            notice("Stopped. What was read is saved: the same command goes on from there.")
            sys.exit(INTERRUPTED)


def _as_ctrl_c(number: int, frame: Any) -> None:
    handler = signal.getsignal(signal.SIGINT)  # a shell's background job ignores it
    (handler if callable(handler) else signal.default_int_handler)(number, frame)


def _add(database: "Database", alert: int, to: Path | None, json: bool) -> None:
    from ragstage.monitor.alerts import add_examples
    from ragstage.reports.screen import Screen
    from ragstage.reports.wording import count

    if to is None:
        raise InputError(f"Name the test set: ragstage monitor --add {alert} --to cases.jsonl")
    additions = add_examples(database, alert, to)
    if json:
        print_json(additions)
        return
    new, screen = sum(addition.change == "added" for addition in additions), Screen()
    known = f" It already asked {len(additions) - new} of the questions." * (new < len(additions))
    screen.line(f"Added {count(new, 'pinned case')} to {to}.{known}")
    screen.line(", ".join(addition.id for addition in additions), indent=2, style="dim")
    screen.next_step(
        "give each a reference or evidence, and find the stage that fails:", f"ragstage run {to}"
    )
