"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ragstage.errors import InputError

if TYPE_CHECKING:
    from ragstage.records.settings import JudgeSettings

RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run id, 'latest' or a run file.")]
Baseline = Annotated[str | None, typer.Option(metavar="RUN", help="The run, or run file, to compare with.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Write to this file.")]
Full = Annotated[
    bool, typer.Option("--full", help="With --json or --out: include labels, chunks and claims.")
]
Metrics = Annotated[
    list[str] | None, typer.Option("--metric", "-m", metavar="METRIC", help="A metric to report; repeatable.")
]
Corpus = Annotated[
    str | None, typer.Option(metavar="PATH", help="A folder of documents, or JSON Lines with id and text.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="OURS=THEIRS", help="Read one of our fields from another column."),
]
Concurrency = Annotated[int, typer.Option(metavar="N", min=1, help="Calls in flight at once.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Spread the work over a Dask cluster.")
]

JudgeName = Annotated[
    str,
    typer.Option(
        "--judge",
        metavar="JUDGE",
        help="local, exact, none, openai:MODEL, anthropic:MODEL, or your own as FILE.py:NAME.",
    ),
]
DryRun = Annotated[
    bool,
    typer.Option("--dry-run", help="Estimate calls, tokens and price; call nothing."),
]
JUDGE_PARAMETERS = {"name": "judge", "timeout": "judge_timeout"}
"""The fields of JudgeSettings whose options have another name."""


def _judge_options(
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="An LLM judge's server.")] = None,
    model_dir: Annotated[
        str | None,
        typer.Option(
            metavar="FOLDER",
            envvar="RAGSTAGE_MODEL_DIR",
            help="The local judge's model files, in place of a download.",
        ),
    ] = None,
    rubrics: Annotated[str | None, typer.Option(metavar="FOLDER", help="Rubric files.")] = None,
    concurrency: Concurrency = 8,
    rpm: Annotated[
        float | None, typer.Option(metavar="N", min=0.1, help="Most LLM requests a minute.")
    ] = None,
    judge_timeout: Annotated[
        float, typer.Option(min=0.01, metavar="SECONDS", help="For one LLM request.")
    ] = 60,
    budget: Annotated[
        float | None, typer.Option(min=0, metavar="USD", help="Stop before spending more.")
    ] = None,
    price: Annotated[
        str | None, typer.Option(metavar="IN,OUT", help="USD per million tokens, for an unlisted model.")
    ] = None,
) -> None:
    """Only its signature is used: typer reads options from signatures."""


def judging(without: Collection[str] = ()) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command those of the judge's options that it does not declare. `judge_settings` reads them."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command).parameters
        added = inspect.signature(_judge_options).parameters
        parameters = [*own.values(), *(added[name] for name in added if name not in (*own, *without))]

        @functools.wraps(command, assigned=("__name__", "__doc__"))
        def with_options(**given: Any) -> None:
            command(**{name: given[name] for name in own})

        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_options

    return decorate


def judge_settings(context: typer.Context) -> "JudgeSettings":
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


def pairs(values: list[str] | None, option: str) -> dict[str, str]:
    """Reads a repeated NAME=VALUE option."""
    found = {}
    for pair in values or ():
        name, equals, value = pair.rpartition("=")
        if not (name and equals and value):
            raise InputError(f"{option} takes NAME=VALUE, not '{pair}'.")
        found[name.strip()] = value.strip()
    return found
