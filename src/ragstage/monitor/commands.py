"""`ragstage monitor`, and the options that `serve` shares with it."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import click

from ragstage.commands import options
from ragstage.commands.config import was_typed
from ragstage.commands.output import print_json
from ragstage.errors import IncompleteError, InputError
from ragstage.monitor.settings import MonitorSettings
from ragstage.records.options import options_of, settings_from
from ragstage.records.settings import RUN_OPTIONS
from ragstage.reports.progress import notice, progress

_ALERTED = 1


def monitor_options(*, without: str) -> Callable[[options.Command], options.Command]:
    """Gives a command the options of `MonitorSettings` but one, with the judge and its daily budget."""
    own = (option for name, option in options_of(MonitorSettings).items() if name != without)
    budget = RUN_OPTIONS["budget"]._replace(
        flags="--daily-budget --budget", help="For an LLM judge, each day."
    )
    return options.declared(*own, RUN_OPTIONS["judge"], budget)


def monitor_settings(context: click.Context) -> MonitorSettings:
    return settings_from(MonitorSettings, context.params, judge=options.judge_settings(context))


@click.command()
@click.argument(
    "logs",
    nargs=-1,
    metavar="[TRACES]...",
    help="Logs of trace lines or OTLP JSON. With none, only the report, or --catch-up.",
)
@click.option("--follow", "-f", is_flag=True, help="Keep reading as the logs grow and rotate.")
@monitor_options(without="backlog")
@click.option(
    "--reference-days",
    metavar="N",
    type=click.IntRange(1, 3650),
    help="Days of reference, 7 at first. It is remembered.",
)
@click.option("--reference-from", metavar="DATE", help="Start the reference period here. It is remembered.")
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
    catch_up: bool,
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

    from ragstage.monitor.alerts import add_examples, choose_reference
    from ragstage.monitor.files import monitor_logs
    from ragstage.monitor.overview import PERIODS_SHOWN, overview
    from ragstage.monitor.report import print_additions, print_monitor
    from ragstage.monitor.watch import settle_without_scoring
    from ragstage.store.database import Database

    if follow and not logs:
        raise InputError("Name the logs to follow: ragstage monitor TRACES... --follow")
    if to and add is None and was_typed(context, "to"):
        raise InputError(f"Name the alert whose examples go there: ragstage monitor --add ALERT --to {to}")
    with Database() as database:
        if add is not None:
            if to is None:
                raise InputError(f"Name the test set: ragstage monitor --add {add} --to cases.jsonl")
            additions = add_examples(database, add, to)
            print_json(additions) if json else print_additions(additions, to)
            return
        with progress("Testing for drift"):
            choose_reference(database, reference_days, reference_from)
        outcome, settings = None, monitor_settings(context)
        if logs or (catch_up and was_typed(context, "catch_up")):
            outcome = monitor_logs(logs, settings, database, follow=follow, json=json)
        with progress("Summing up"):
            if outcome is None:
                settle_without_scoring(settings, database, notice)
            periods = last or (None if json else PERIODS_SHOWN[by])
            report = overview(database, by, tag, periods)
    report = replace(report, intake=outcome.intake) if outcome and logs else report
    print_json(report) if json else print_monitor(report, read_files=bool(logs))
    if any(alert.ended is None for alert in report.alerts) or (outcome and outcome.new_alerts):
        if outcome and outcome.incomplete:
            notice(outcome.incomplete)
        sys.exit(_ALERTED)
    if outcome and outcome.incomplete:
        raise IncompleteError(outcome.incomplete)
