"""`ragstage judge ...`."""

import shlex
import sys
from pathlib import Path

import click

from ragstage.calibration import options as shared
from ragstage.commands import options
from ragstage.commands.output import print_json
from ragstage.errors import InputError
from ragstage.reports.progress import notice

judge = click.Group("judge", help="Check the judge against people, and change it safely.")


@judge.command()
@shared.sources
@click.option("--sample", metavar="N", type=click.IntRange(1), help="Draw N random cases into a sheet.")
@click.option("--out", metavar="FILE", type=Path, help="The sheet to write: labels.csv unless given.")
@click.option("--export", metavar="FILE", type=Path, help="Write all labels as JSON Lines.")
@click.option("--rater", metavar="NAME", help="Who labels, where the rows do not say.")
@click.option("--random", is_flag=True, help="You drew the file's cases at random from the run.")
@shared.reading_labels
@shared.judge
@shared.common()
def calibrate(context: click.Context, /, sample: int | None, json: bool, **given: Path | None) -> None:
    """Draw cases to label, and measure the judge against the labels."""
    from ragstage.calibration.agreement.calibrate import calibrate as calibrated
    from ragstage.calibration.agreement.report import print_calibration, print_export, print_sheet
    from ragstage.calibration.labels.loading import is_table, label_set
    from ragstage.calibration.labels.sheets import export_labels, write_sheet

    request, out, export = shared.label_request(context), given["out"], given["export"]
    if out and not sample:
        raise InputError("--out names the sheet that --sample N writes. To save labels, give --export FILE.")
    only_exports = export and not any(map(is_table, request.sources))
    with shared.working(context) as (database, choice):
        labels = label_set(request, database)
        if labels.stands_alone and (sample or export or request.random):
            raise InputError(
                f"{labels.source} is measured as it is. To save it as labels on a run, name the run too."
            )
        exported = export_labels(export, database) if export else 0
        sheet = write_sheet(labels.run, sample, request, out, database) if sample else None
        report = None if sample or only_exports else calibrated(labels, choice, database)
        judging = choice.settings_for(labels.run, database).flags
    if sheet:
        for note in labels.notes:
            notice(note)
        print_json(sheet) if json else print_sheet(sheet)
    elif report:
        print_json(report) if json else print_calibration(report, shared.reading_options(context), judging)
        shared.require_complete(*(one.failures for criterion in report.criteria for one in criterion.judges))
    else:
        print_json({"path": export, "labels": exported}) if json else print_export(str(export), exported)


@judge.command()
@click.argument(
    "sources",
    nargs=-1,
    metavar="[A B | FILE]",
    help="Two runs (by default the last two), or a file of pairs.",
)
@shared.judge
@shared.common("rubrics")
def pairwise(context: click.Context, /, json: bool, **given: tuple[str, ...]) -> None:
    """Judge two runs' answers against each other, in both orders. A win counts only if both agree."""
    from ragstage.calibration.bias.pairwise import compare_pairs, pair_set
    from ragstage.calibration.bias.report import print_pairwise

    sources, mapped = given["sources"] or ("previous", "latest"), options.pairs(given["columns"], "--map")
    with shared.working(context) as (database, choice):
        report = compare_pairs(pair_set(sources, mapped, database), choice, database)
    print_json(report) if json else print_pairwise(report)
    shared.require_complete(*(found.failures for found in report.judges))


@judge.command()
@click.argument(
    "sources", nargs=-1, metavar="[RUN|FILE]...", help="A run, files of labels, two runs, or a file of pairs."
)
@click.option(
    "--probes", metavar="N", type=click.IntRange(0), default=50, help="Answers to pad. 0 makes no new call."
)
@shared.reading_labels
@shared.judge
@shared.common()
def bias(context: click.Context, /, probes: int, json: bool, **_: object) -> None:
    """Measure how order, length and model family sway the judge."""
    from ragstage.calibration.bias.effects import bias_of_preferences, bias_of_scores
    from ragstage.calibration.bias.pairwise import are_pairs, pair_set
    from ragstage.calibration.bias.report import print_bias
    from ragstage.calibration.labels.loading import label_set

    request = shared.label_request(context)
    with shared.working(context) as (database, choice):
        if request.sources and are_pairs(request.sources, request.columns):
            pairs = pair_set(request.sources, request.columns, database)
            report = bias_of_preferences(pairs, " and ".join(request.sources), choice, probes, database)
        else:
            report = bias_of_scores(label_set(request, database), choice, probes, database)
    print_json(report) if json else print_bias(report)
    shared.require_complete(report.failures)


@judge.command()
@click.argument("old", help="A judge, a run that it scored, or one whose verdicts the file holds.")
@click.argument("new", help="The same for the new judge.")
@shared.sources
@options.out
@shared.reading_labels
@shared.old_judge
@shared.common()
def compare(context: click.Context, /, old: str, new: str, out: Path | None, json: bool, **_: object) -> None:
    """Write a Markdown report on two judges. It has agreement on held-out labels, and the run's scores."""
    from ragstage.calibration.switching.compare import compare_judges
    from ragstage.calibration.switching.report import render_migration
    from ragstage.formats.outputs import MIGRATION_REPORT, check_output, write_output
    from ragstage.judges.registry import can_be_opened

    sources = context.params["sources"]
    check_output(out, MIGRATION_REPORT, [old, new, *sources])
    with shared.switching(context, old, new) as switch:
        migration = compare_judges(switch)
    command = ["ragstage", "judge", "promote", new, *sources, *(sources and shared.reading_options(context))]
    if context.params["old_base_url"] or context.params["old_rubrics"]:
        command += ["--old", old]  # otherwise promote compares with the judge in use, which need not be OLD
    for name, value in shared.explicit_urls_and_paths(context, "old_base_url", "old_rubrics").items():
        command += [f"--{name.replace('_', '-')}", value]
    command += [f"--judge-option={name}={value}" for name, value in switch.new.options.items()]
    report = render_migration(migration, shlex.join(command) if can_be_opened(new) else None).encode()
    if out:
        write_output(out, report, MIGRATION_REPORT)
    print_json(migration) if json else sys.stdout.buffer.write(report)
    shared.require_complete(migration.failures)


@judge.command()
@click.argument("new", help="A judge, as for --judge.")
@shared.sources
@click.option("--old", metavar="JUDGE", help="The judge, or run, to match: the one in use unless given.")
@shared.reading_labels
@shared.old_judge
@shared.common()
def promote(context: click.Context, /, new: str, json: bool, **given: str | None) -> None:
    """Pin a judge in ragstage.toml. Exits with 1 if it agrees with people less than the one in use."""
    from ragstage.calibration.switching.promote import promote_judge
    from ragstage.calibration.switching.report import print_promotion

    old = given["old"] or (new if given["old_rubrics"] or given["old_base_url"] else "")
    with shared.switching(context, old, new) as switch:
        promotion = promote_judge(switch, shared.explicit_urls_and_paths(context), context.obj)
    print_json(promotion) if json else print_promotion(promotion)
    shared.require_complete(promotion.migration.failures)
    sys.exit(0 if promotion.promoted else 1)
