"""Command-line options, made from their declarations in the settings records."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ragstage.commands.config import was_typed
from ragstage.records.options import Option, settings_from
from ragstage.records.settings import JUDGE_OPTIONS, RUN_OPTIONS, JudgeSettings

if TYPE_CHECKING:
    from ragstage.run.plan import Job

Command = TypeVar("Command", bound=Callable[..., None])


def declared(*options: Option) -> Callable[[Command], Command]:
    """Gives a command these options. The option `cases` becomes its argument."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = _parameter(option)(command)
        return command

    return decorate


def _parameter(option: Option) -> Callable[[Command], Command]:
    if option.name == "cases":
        return click.argument("cases", required=False, help=option.help)
    flags, is_flag = option.flags.split(), option.kind is bool
    if is_flag and option.default:
        flags[0] += f"/--no-{flags[0].removeprefix('--')}"
    return click.option(
        *flags,
        option.name,
        type=None if is_flag else str,
        is_flag=is_flag or None,
        multiple=option.repeatable,
        default=() if option.repeatable else option.default,
        envvar=option.envvar,
        show_envvar=True,
        callback=partial(_checked, option),
        metavar=option.metavar,
        help=option.help,
    )


def _checked(option: Option, context: click.Context, parameter: click.Parameter, value: Any) -> Any:
    if value is None:
        return None
    configured = context.get_parameter_source(option.name) is click.ParameterSource.DEFAULT_MAP
    parsed = option.parse(value, f"{context.obj.path}: " if configured else "")
    if option.name == "encoding":  # it holds for every file that the command reads
        from ragstage.formats.encoding import reading_as

        context.with_resource(reading_as(parsed))
    return value if option.repeatable else parsed


def named(*names: str) -> Callable[[Command], Command]:
    """Gives a command these of the options of `run`."""
    return declared(*(RUN_OPTIONS[name] for name in names))


def judging(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Gives a command the judge's options other than --judge. `judge_settings` reads them."""
    return named(*(name for name in JUDGE_OPTIONS if name not in ("judge", *without)))


def judge_settings(context: click.Context) -> JudgeSettings:
    """The settings from whichever of the judge's options the running command has."""
    return settings_from(JudgeSettings, context.params)


def typed(context: click.Context) -> dict[str, Any]:
    """The options that were given on the command line, by name."""
    return {name: value for name, value in context.params.items() if was_typed(context, name)}


def job(context: click.Context) -> "Job":
    """The job that a command's `of_run` options describe."""
    from ragstage.run.plan import job_from

    sources = (click.ParameterSource.ENVIRONMENT, click.ParameterSource.DEFAULT_MAP)
    configured = {
        name: value for name, value in context.params.items() if context.get_parameter_source(name) in sources
    }
    return job_from(typed(context), configured, context.obj)


def pairs(values: Iterable[str], flag: str = "--map") -> dict[str, str]:
    """Reads a repeated NAME=VALUE option."""
    return dict(RUN_OPTIONS["columns"]._replace(flags=flag).parse(tuple(values)))


of_run = named(*RUN_OPTIONS)
"""All the options of `run`. `job` reads them."""
run = click.argument(
    "name", default="latest", metavar="[RUN]", help="A run id or a run file: the latest unless given."
)
baseline = click.option("--baseline", metavar="RUN", help="The run, or run file, to compare with.")
columns = named("columns")
corpus = named("corpus")
dry_run = named("dry_run")
encoding = named("encoding")
full = named("full")
json = named("json")
judge = named("judge")
metrics = named("metrics")
out = named("out")
scheduler = named("scheduler")
