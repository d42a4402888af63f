"""The options that the `judge` commands share, and the objects that are made from them."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from typing import TYPE_CHECKING, Any

import click

from ragstage.commands import options
from ragstage.commands.config import was_typed
from ragstage.errors import IncompleteError, InputError
from ragstage.records.settings import JUDGE_OPTIONS
from ragstage.reports.progress import progress

if TYPE_CHECKING:
    from ragstage.calibration.agreement.records import Failures
    from ragstage.calibration.assessor import JudgeChoice
    from ragstage.calibration.labels.reader import LabelRequest
    from ragstage.calibration.switching.sides import JudgeSwitch
    from ragstage.store.database import Database


def _together(*decorators: Callable[[Any], Any]) -> Callable[[options.Command], options.Command]:
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


sources = click.argument(
    "sources", nargs=-1, metavar="[RUN|FILE]...", help="A run (the latest unless given), and files of labels."
)
reading_labels = _together(
    click.option(
        "--criterion",
        "criteria",
        metavar="NAME",
        multiple=True,
        help="correctness, faithfulness, answer_relevance, retrieval or rubric.NAME; repeatable.",
    ),
    click.option(
        "--rater-column",
        "rater_columns",
        metavar="COLUMN",
        multiple=True,
        help="A column with one rater's scores, or a list of raters'; repeatable.",
    ),
    click.option("--scale", metavar="LOW-HIGH", help="The scale of stored verdicts, such as 1-5."),
)
judge = click.option(
    "--judge",
    metavar="JUDGE",
    show_default=False,
    default="local",
    help="As for 'run', or one whose verdicts the file holds. The run's own unless given.",
)
old_judge = _together(
    click.option("--old-base-url", metavar="URL", help="The old judge's server."),
    click.option("--old-rubrics", metavar="FOLDER", help="The old judge's rubric files."),
)


def common(*without: str) -> Callable[[options.Command], options.Command]:
    """The options of every `judge` command. The command gets its context as the first argument."""
    return _together(
        options.columns, options.encoding, options.json, options.judging(without), click.pass_context
    )


@contextmanager
def working(context: click.Context) -> Iterator[tuple["Database", "JudgeChoice"]]:
    """Opens the store and shows progress. Print the results afterwards."""
    from ragstage.calibration.assessor import JudgeChoice
    from ragstage.store.database import Database

    # What a user's own judge prints must not end up among the results.
    with (
        Database() as database,
        progress("Judging", first="Reading the inputs") as advance,
        redirect_stdout(sys.stderr),
    ):
        typed, options_typed = was_typed(context, "judge"), was_typed(context, "judge_options")
        yield database, JudgeChoice(options.judge_settings(context), typed, advance, options_typed)


def label_request(context: click.Context) -> "LabelRequest":
    from ragstage.calibration.labels.reader import LabelRequest

    given = {name: value for name, value in context.params.items() if name in LabelRequest.__annotations__}
    if scale := given["scale"]:
        if not (ends := re.fullmatch(r"\s*(-?\d+)\s*(?:-|\.\.|,|to)\s*(\d+)\s*", scale)):
            raise InputError(f"--scale takes the lowest and the highest score, such as 1-5, not '{scale}'.")
        given["scale"] = float(ends[1]), float(ends[2])
    given["columns"] = options.pairs(given["columns"], "--map")
    return LabelRequest(**given)


@contextmanager
def switching(context: click.Context, old: str, new: str) -> Iterator["JudgeSwitch"]:
    """Sets up both judges: the new one from the command line's options, and the old one from the config."""
    from msgspec.structs import replace

    from ragstage.calibration.labels.loading import label_set
    from ragstage.calibration.switching.sides import JudgeSwitch

    given, configured = context.params, context.default_map or {}
    with working(context) as (database, choice):
        before = replace(
            choice.settings,
            name=old,
            base_url=given["old_base_url"] or configured.get("base_url"),
            # The variable was named for one server, and its key goes to no other.
            key_variable=None if given["old_base_url"] else configured.get("key_variable"),
            rubrics=given["old_rubrics"] or configured.get("rubrics") or choice.settings.rubrics,
            options=JUDGE_OPTIONS["judge_options"].parse(configured.get("judge_options") or {}),
        )
        labels = label_set(label_request(context), database)
        yield JudgeSwitch(before, replace(choice.settings, name=new), labels, database, choice.progress)


def reading_options(context: click.Context) -> list[str]:
    """The options with which the files were read, to repeat in a suggested command."""
    given = context.params
    flags = {"--criterion": "criteria", "--rater-column": "rater_columns", "--map": "columns"}
    words = [word for flag, name in flags.items() for value in given[name] for word in (flag, value)]
    for name in filter(given.get, ("scale", "encoding")):
        words += [f"--{name}", given[name]]
    return words


def explicit_urls_and_paths(context: click.Context, *more: str) -> dict[str, str]:
    """The URLs and paths that were typed, to repeat elsewhere. A URL that may hold a secret is left out."""
    names = ("base_url", "key_variable", "rubrics", *more)
    typed = {name: context.params[name] for name in names if was_typed(context, name)}
    return {name: value for name, value in typed.items() if "url" not in name or not re.search("[@?]", value)}


def require_complete(*tallies: "Failures") -> None:
    for tally in tallies:
        if tally.too_many:
            raise IncompleteError(
                f"The judge failed on {tally.failed:,} of {tally.asked:,} ({tally.cause}). Give the command "
                "again: only the failed ones are asked again."
            )
