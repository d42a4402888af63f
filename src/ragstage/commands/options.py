"""Options that several commands share."""

import math
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ragstage.errors import InputError

if TYPE_CHECKING:
    from ragstage.records.settings import JudgeSettings

Command = TypeVar("Command", bound=Callable[..., None])


class Number(click.FloatRange):
    """Refuses NaN, which passes every limit."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        return self.fail(f"{value} is not a number.", param, ctx) if math.isnan(number) else number


def _read_as(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    if name is not None:
        from ragstage.formats.encoding import reading_as

        context.with_resource(reading_as(name))
    return name


encoding = click.option(
    "--encoding",
    metavar="NAME",
    callback=_read_as,
    help="For files that are not Unicode, such as windows-1250.",
)
"""Holds for every file that the command reads."""
run = click.argument(
    "name", default="latest", metavar="[RUN]", help="A run id or a run file: the latest unless given."
)
baseline = click.option("--baseline", metavar="RUN", help="The run, or run file, to compare with.")
json = click.option("--json", is_flag=True, help="Print JSON.")
out = click.option("--out", metavar="FILE", type=Path, help="Write to this file.")
full = click.option("--full", is_flag=True, help="With --json or --out: include labels, chunks and claims.")
metrics = click.option(
    "--metric", "-m", "metrics", metavar="METRIC", multiple=True, help="A metric to report; repeatable."
)
corpus = click.option(
    "--corpus", metavar="PATH", help="A folder of documents, or JSON Lines with id and text."
)
columns = click.option(
    "--map",
    "columns",
    metavar="OURS=THEIRS",
    multiple=True,
    help="Read one of our fields from another column.",
)
concurrency = click.option(
    "--concurrency", metavar="N", type=click.IntRange(1), default=8, help="Calls in flight at once."
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Spread the work over a Dask cluster.")

judge = click.option(
    "--judge",
    metavar="JUDGE",
    default="local",
    help="local, exact, none, openai:MODEL, anthropic:MODEL, or your own as FILE.py:NAME.",
)
dry_run = click.option("--dry-run", is_flag=True, help="Estimate calls, tokens and price; call nothing.")
JUDGE_PARAMETERS = {"name": "judge", "timeout": "judge_timeout"}
"""The fields of JudgeSettings whose options have another name."""


_JUDGING = {
    "base_url": click.option("--base-url", metavar="URL", help="An LLM judge's server."),
    "key_variable": click.option(
        "--key-variable", metavar="NAME", help="The environment variable with an LLM judge's key."
    ),
    "model_dir": click.option(
        "--model-dir",
        metavar="FOLDER",
        envvar="RAGSTAGE_MODEL_DIR",
        show_envvar=True,
        help="The local judge's model files, in place of a download.",
    ),
    "rubrics": click.option("--rubrics", metavar="FOLDER", help="Rubric files."),
    "concurrency": concurrency,
    "rpm": click.option("--rpm", metavar="N", type=Number(0.1), help="Most LLM requests a minute."),
    "judge_timeout": click.option(
        "--judge-timeout", metavar="SECONDS", type=Number(0.01), default=60, help="For one LLM request."
    ),
    "budget": click.option("--budget", metavar="USD", type=Number(0), help="Stop before spending more."),
    "price": click.option("--price", metavar="IN,OUT", help="USD per million tokens, for an unlisted model."),
}


def judging(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Gives a command the judge's options, which `judge_settings` reads."""

    def decorate(command: Command) -> Command:
        for name, option in reversed(_JUDGING.items()):
            command = command if name in without else option(command)
        return command

    return decorate


def judge_settings(context: click.Context) -> "JudgeSettings":
    """From whichever of the judge's options the running command has."""
    from ragstage.records.settings import JudgeSettings

    given = {
        field: context.params.get(JUDGE_PARAMETERS.get(field, field))
        for field in JudgeSettings.__struct_fields__
    }
    if price := given["price"]:
        try:
            per_input, per_output = map(float, price.split(","))
        except ValueError:
            raise InputError(f"--price takes two numbers, such as 0.4,1.6, not '{price}'.") from None
        given["price"] = (per_input, per_output)
    return JudgeSettings(**{field: value for field, value in given.items() if value is not None})


def pairs(values: Iterable[str], option: str) -> dict[str, str]:
    """Reads a repeated NAME=VALUE option."""
    found = {}
    for pair in values:
        name, equals, value = pair.rpartition("=")
        if not (name and equals and value):
            raise InputError(f"{option} takes NAME=VALUE, not '{pair}'.")
        found[name.strip()] = value.strip()
    return found
