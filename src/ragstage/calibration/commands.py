"""`ragstage judge ...`."""

import shlex
import sys
from pathlib import Path

import click

from ragstage.calibration import options as judge_options
from ragstage.calibration.options import (
    chosen_labels,
    old_and_new,
    reading_options,
    require_complete,
    typed_places,
    working,
)
from ragstage.commands import options
from ragstage.commands.output import print_json
from ragstage.errors import InputError
from ragstage.reports.progress import notice

judge = click.Group("judge", help="Check the judge against people, and change it safely.")


@judge.command()
@judge_options.sources
@click.option(
    "--sample", metavar="N", type=click.IntRange(1), help="Draw N cases at random into a sheet to fill in."
)
@click.option("--out", metavar="FILE", type=Path, help="The sheet to write: labels.csv unless given.")
@click.option("--export", metavar="FILE", type=Path, help="Write all labels as JSON Lines.")
@judge_options.criteria
@click.option("--rater", metavar="NAME", help="Who labels, where the rows do not say.")
@judge_options.rater_columns
@click.option("--random", is_flag=True, help="You drew the file's cases at random from the run.")
@judge_options.scale
@options.columns
@judge_options.judge
@options.encoding
@options.json
@options.judging()
@click.pass_context
def calibrate(
    context: click.Context,
    /,
    sources: tuple[str, ...],
    sample: int | None,
    out: Path | None,
    export: Path | None,
    criteria: tuple[str, ...],
    rater: str | None,
    random: bool,
    json: bool,
    **_: object,
) -> None:
    """Draw cases to label, and measure the judge against the labels."""
    from ragstage.calibration.agreement.calibrate import calibrate as calibrated
    from ragstage.calibration.agreement.report import print_calibration, print_export, print_sheet
    from ragstage.calibration.labels.loading import is_table
    from ragstage.calibration.labels.sheets import export_labels, write_sheet

    if out and not sample:
        raise InputError("--out names the sheet that --sample N writes. To save labels, give --export FILE.")
    has_files = any(map(is_table, sources))
    with working(context) as (database, choice):
        labels = chosen_labels(context, database)
        if labels.stands_alone and (sample or export or random):
            raise InputError(
                f"{labels.source} is measured as it is. To save it as labels on a run, name the run too."
            )
        exported = export_labels(export, database) if export else 0
        sheet = write_sheet(labels.run, sample, criteria, rater, out, database) if sample else None
        report = None if sample or (export and not has_files) else calibrated(labels, choice, database)
    if sheet:
        for note in labels.notes:
            notice(note)
        print_json(sheet) if json else print_sheet(sheet)
    elif report:
        print_json(report) if json else print_calibration(report, reading_options(context))
        require_complete(*(found.failures for criterion in report.criteria for found in criterion.judges))
    else:
        print_json({"path": export, "labels": exported}) if json else print_export(str(export), exported)


@judge.command()
@click.argument(
    "sources",
    nargs=-1,
    metavar="[A B | FILE]",
    help="Two runs (the last two unless given), or a file of pairs.",
)
@options.columns
@judge_options.judge
@options.encoding
@options.json
@options.judging(without=("rubrics",))
@click.pass_context
def pairwise(
    context: click.Context, /, sources: tuple[str, ...], columns: tuple[str, ...], json: bool, **_: object
) -> None:
    """Judge two runs' answers against each other, in both orders. A win counts only if both agree."""
    from ragstage.calibration.bias.pairwise import pair_set
    from ragstage.calibration.bias.pairwise import pairwise as compared
    from ragstage.calibration.bias.report import print_pairwise

    with working(context) as (database, choice):
        pairs = pair_set(sources or ("previous", "latest"), options.pairs(columns, "--map"), database)
        report = compared(pairs, choice, database)
    print_json(report) if json else print_pairwise(report)
    require_complete(*(found.failures for found in report.judges))


@judge.command()
@click.argument(
    "sources", nargs=-1, metavar="[RUN|FILE]...", help="A run, files of labels, two runs, or a file of pairs."
)
@click.option(
    "--probes",
    metavar="N",
    type=click.IntRange(0),
    default=50,
    help="Answers to pad and judge again. 0 makes no new call.",
)
@judge_options.criteria
@judge_options.rater_columns
@judge_options.scale
@options.columns
@judge_options.judge
@options.encoding
@options.json
@options.judging()
@click.pass_context
def bias(
    context: click.Context,
    /,
    sources: tuple[str, ...],
    probes: int,
    columns: tuple[str, ...],
    json: bool,
    **_: object,
) -> None:
    """Measure how order, length and model family sway the judge."""
    from ragstage.calibration.bias.effects import bias_of_preferences, bias_of_scores
    from ragstage.calibration.bias.pairwise import are_pairs, pair_set
    from ragstage.calibration.bias.report import print_bias

    mapped = options.pairs(columns, "--map")
    with working(context) as (database, choice):
        if sources and are_pairs(sources, mapped):
            pairs = pair_set(sources, mapped, database)
            report = bias_of_preferences(pairs, " and ".join(sources), choice, probes, database)
        else:
            report = bias_of_scores(chosen_labels(context, database), choice, probes, database)
    print_json(report) if json else print_bias(report)
    require_complete(report.failures)


@judge.command()
@click.argument("old", help="A judge, a run that it scored, or one whose verdicts the file holds.")
@click.argument("new", help="Likewise.")
@judge_options.sources
@judge_options.criteria
@judge_options.rater_columns
@judge_options.scale
@options.columns
@judge_options.old_base_url
@judge_options.old_rubrics
@options.encoding
@options.json
@options.out
@options.judging()
@click.pass_context
def compare(
    context: click.Context,
    /,
    old: str,
    new: str,
    sources: tuple[str, ...],
    old_base_url: str | None,
    old_rubrics: str | None,
    json: bool,
    out: Path | None,
    **_: object,
) -> None:
    """Write a Markdown report on two judges. It has agreement on held-out labels, and the run's scores."""
    from ragstage.calibration.switching.compare import compare_judges
    from ragstage.calibration.switching.report import render_migration
    from ragstage.formats.outputs import MIGRATION_REPORT, check_output, write_output
    from ragstage.judges.registry import can_be_opened

    check_output(out, MIGRATION_REPORT, [old, new, *sources])
    with working(context) as (database, choice):
        before, after = old_and_new(context, old, new)
        migration = compare_judges(before, after, chosen_labels(context, database), database, choice.progress)
    typed = [
        part
        for name, value in typed_places(context).items()
        for part in (f"--{name.replace('_', '-')}", value)
    ]
    # Unless told otherwise, promote holds the new judge to the one in use, which need not be OLD.
    against = ["--old", old] if old_base_url or old_rubrics else []
    files = [*sources, *reading_options(context)] if sources else []
    command = shlex.join(["ragstage", "judge", "promote", new, *files, *against, *typed])
    report = render_migration(migration, command if can_be_opened(new) else None)
    if out:
        write_output(out, report.encode(), MIGRATION_REPORT)
    print_json(migration) if json else sys.stdout.buffer.write(report.encode())
    require_complete(migration.failures)


@judge.command()
@judge_options.new
@judge_options.sources
@click.option("--old", metavar="JUDGE", help="The judge, or run, to match: the one in use unless given.")
@judge_options.criteria
@judge_options.rater_columns
@judge_options.scale
@options.columns
@judge_options.old_base_url
@judge_options.old_rubrics
@options.encoding
@options.json
@options.judging()
@click.pass_context
def promote(
    context: click.Context,
    /,
    new: str,
    old: str | None,
    old_base_url: str | None,
    old_rubrics: str | None,
    json: bool,
    **_: object,
) -> None:
    """Pin a judge in ragstage.toml. Exits with 1 if it agrees with people less than the one in use."""
    from ragstage.calibration.switching.promote import promote as promoted
    from ragstage.calibration.switching.report import print_promotion

    with working(context) as (database, choice):
        before, after = old_and_new(context, old or (new if old_rubrics or old_base_url else ""), new)
        kept = {name: value for name, value in typed_places(context).items() if not name.startswith("old_")}
        promotion = promoted(
            after, before, kept, chosen_labels(context, database), context.obj, database, choice.progress
        )
    print_json(promotion) if json else print_promotion(promotion)
    require_complete(promotion.migration.failures)
    sys.exit(0 if promotion.promoted else 1)
