"""`ragstage monitor`, and the options that `serve` shares with it."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from ragstage.commands import options
from ragstage.commands.config import was_typed
from ragstage.commands.output import print_json
from ragstage.errors import IncompleteError, InputError
from ragstage.reports.progress import notice, progress

if TYPE_CHECKING:
    from ragstage.monitor.records import MonitorSettings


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

    from ragstage.monitor.alerts import add_examples, choose_reference
    from ragstage.monitor.files import monitor_logs
    from ragstage.monitor.overview import overview
    from ragstage.monitor.report import print_additions, print_monitor
    from ragstage.monitor.watch import choose_retention, expire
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
        outcome = None
        if logs:
            outcome = monitor_logs(logs, monitor_settings(context), database, follow=follow, json=json)
        with progress("Summing up"):
            if not logs:
                choose_retention(database, retention)
                expire(database)
            periods = last or (None if json else _PERIODS_ON_SCREEN[by])
            report = overview(database, by, tag, periods)
    report = replace(report, intake=outcome.intake) if outcome else report
    print_json(report) if json else print_monitor(report, read_files=bool(logs))
    if any(alert.ended is None for alert in report.alerts) or (outcome and outcome.new_alerts):
        if outcome and outcome.incomplete:
            notice(outcome.incomplete)
        sys.exit(_ALERTED)
    if outcome and outcome.incomplete:
        raise IncompleteError(outcome.incomplete)
