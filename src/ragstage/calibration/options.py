"""What the `judge` commands share: their options, and what is made of them."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

import click

from ragstage.commands import options
from ragstage.commands.config import was_typed
from ragstage.errors import IncompleteError, InputError
from ragstage.reports.progress import progress

if TYPE_CHECKING:
    from ragstage.calibration.agreement.records import Failures
    from ragstage.calibration.assessor import JudgeChoice
    from ragstage.calibration.labels.loading import LabelSet
    from ragstage.records.settings import JudgeSettings
    from ragstage.store.database import Database


sources = click.argument(
    "sources", nargs=-1, metavar="[RUN|FILE]...", help="A run (the latest unless given), and files of labels."
)
criteria = click.option(
    "--criterion",
    "criteria",
    metavar="NAME",
    multiple=True,
    help="correctness, faithfulness, answer_relevance, retrieval or rubric.NAME; repeatable.",
)
rater_columns = click.option(
    "--rater-column",
    "rater_columns",
    metavar="COLUMN",
    multiple=True,
    help="A column with one rater's scores, or a list of raters'; repeatable.",
)
scale = click.option("--scale", metavar="LOW-HIGH", help="Of stored verdicts, such as 1-5.")
judge = click.option(
    "--judge",
    metavar="JUDGE",
    show_default=False,
    default="local",
    help="As for 'run', or one whose verdicts the file holds. The run's own unless given.",
)
new = click.argument("new", help="A judge, as for --judge.")
old_base_url = click.option("--old-base-url", metavar="URL", help="The old judge's server.")
old_rubrics = click.option("--old-rubrics", metavar="FOLDER", help="The old judge's rubric files.")


@contextmanager
def working(context: click.Context) -> Iterator[tuple["Database", "JudgeChoice"]]:
    from ragstage.calibration.assessor import JudgeChoice
    from ragstage.store.database import Database

    # What a user's own judge prints must not end up among the results.
    with (
        Database() as database,
        progress("Judging", first="Reading the inputs") as advance,
        redirect_stdout(sys.stderr),
    ):
        yield database, JudgeChoice(options.judge_settings(context), was_typed(context, "judge"), advance)


def chosen_labels(context: click.Context, database: "Database") -> "LabelSet":
    from ragstage.calibration.labels.loading import Request, label_set

    given = context.params
    ends = re.fullmatch(r"\s*(-?\d+)\s*(?:-|\.\.|,|to)\s*(\d+)\s*", given["scale"] or "")
    if given["scale"] and not ends:
        raise InputError(
            f"--scale takes the lowest and the highest score, such as 1-5, not '{given['scale']}'."
        )
    request = Request(
        sources=given["sources"],
        criteria=given["criteria"],
        columns=options.pairs(given["columns"], "--map"),
        rater_columns=given["rater_columns"],
        rater=given.get("rater"),
        random=given.get("random", False),
        scale=(float(ends[1]), float(ends[2])) if ends else None,
        rubrics=given["rubrics"],
    )
    return label_set(request, database)


def reading_options(context: click.Context) -> list[str]:
    """How the files were read, for the next command on them."""
    given = context.params
    flags = {"--criterion": "criteria", "--rater-column": "rater_columns", "--map": "columns"}
    words = [word for flag, name in flags.items() for value in given[name] for word in (flag, value)]
    for name in filter(given.get, ("scale", "encoding")):
        words += [f"--{name}", given[name]]
    return words


def typed_places(context: click.Context) -> dict[str, str]:
    """A URL that may hold a secret is never written down."""
    names = ("base_url", "key_variable", "rubrics", "old_base_url", "old_rubrics")
    typed = {name: context.params[name] for name in names if was_typed(context, name)}
    return {name: value for name, value in typed.items() if "url" not in name or not re.search("[@?]", value)}


def old_and_new(context: click.Context, old: str, new: str) -> tuple["JudgeSettings", "JudgeSettings"]:
    """What is typed is the new judge's, and the config says where the old one is."""
    from msgspec.structs import replace

    settings = options.judge_settings(context)
    configured = context.default_map or {}
    base_url = context.params["old_base_url"] or configured.get("base_url")
    rubrics = context.params["old_rubrics"] or configured.get("rubrics") or settings.rubrics
    # The variable was named for one server, and its key goes to no other.
    key_variable = None if context.params["old_base_url"] else configured.get("key_variable")
    before = replace(settings, name=old, base_url=base_url, key_variable=key_variable, rubrics=rubrics)
    return before, replace(settings, name=new)


def require_complete(*tallies: "Failures") -> None:
    for tally in tallies:
        if tally.too_many:
            raise IncompleteError(
                f"The judge failed on {tally.failed:,} of {tally.asked:,} ({tally.cause}). Give the command "
                "again: only those are asked anew."
            )
