"""Any option can live in ragstage.toml: those of `run` at the top, and others in their command's table."""

from pathlib import Path
from typing import Any

import click

from ragstage.errors import InputError, did_you_mean
from ragstage.formats.config import Config, read_config

# At the top, these hold for every command that takes them.
_SHARED = {
    "judge",
    "base_url",
    "key_variable",
    "model_dir",
    "rubrics",
    "rpm",
    "judge_timeout",
    "budget",
    "price",
    "concurrency",
    "corpus",
    "encoding",
}
# Read as a whole by their features, and not as options.
_SECTIONS = {"endpoint", "gate.rules", "gate.min", "gate.max", "gate.target"}


def apply_config(context: click.Context, path: Path | None) -> None:
    config = context.obj = read_config(path)
    if not config.values:
        return
    commands = subcommands(context.command)
    tables = {
        key: value for key, value in config.values.items() if key in commands and isinstance(value, dict)
    }
    top = {key: value for key, value in config.values.items() if key not in tables}
    run = _options(config, "", commands["run"], top)
    shared = {name: value for name, value in run.items() if name in _SHARED}
    defaults = {
        name: _defaults(config, f"{name}.", command, tables.get(name, {}), shared)
        for name, command in commands.items()
    }
    context.default_map = defaults | {"run": run | defaults["run"]}


def was_typed(context: click.Context, name: str) -> bool:
    return context.get_parameter_source(name) is click.ParameterSource.COMMANDLINE


def subcommands(command: click.Command) -> dict[str, Any]:
    if not isinstance(command, click.Group):
        return {}
    context = click.Context(command)
    return {name: command.get_command(context, name) for name in command.list_commands(context)}


def _defaults(
    config: Config, prefix: str, command: Any, table: dict[str, Any], shared: dict[str, Any]
) -> dict[str, Any]:
    commands = subcommands(command)
    own = _options(
        config, prefix, command, {key: value for key, value in table.items() if key not in commands}
    )
    below = {
        name: _defaults(config, f"{prefix}{name}.", sub, table.get(name, {}), shared)
        for name, sub in commands.items()
    }
    return shared | own | below


def _options(config: Config, prefix: str, command: Any, table: dict[str, Any]) -> dict[str, Any]:
    parameters = {
        spelling.lstrip("-").replace("-", "_"): parameter
        for parameter in command.params
        for spelling in (parameter.name, *parameter.opts)
    }
    options: dict[str, Any] = {}
    for key, value in table.items():
        if prefix + key in _SECTIONS:
            continue
        parameter = parameters.get(key.lower().replace("-", "_"))
        if parameter is None:
            raise InputError(
                f"{config.path}: '{prefix}{key}' is not an option.{did_you_mean(key, parameters)}"
            )
        if isinstance(value, dict):  # such as map = { question = "query" }
            value = [f"{name}={item}" for name, item in value.items()]
        # As text, so that it is checked as if typed: k = 2.5 must not become 2.
        texts = list(map(str, value if isinstance(value, list) else [value]))
        options[parameter.name] = texts if parameter.multiple or parameter.nargs == -1 else ",".join(texts)
    return options
