"""Gives every command its defaults from ragstage.toml."""

from pathlib import Path
from typing import Any

import click

from ragstage.formats.config import Config, read_config


def apply_config(context: click.Context, path: Path | None) -> None:
    config = context.obj = read_config(path)
    if not config.values:
        return
    from ragstage.records.settings import RUN_OPTIONS

    commands = subcommands(context.command)
    top = _options(config, "", commands["run"], commands)
    config.options("", RUN_OPTIONS)  # a bad value is refused by every command, as it is in Python
    shared = {name: value for name, value in top.items() if name in RUN_OPTIONS and RUN_OPTIONS[name].shared}
    context.default_map = {
        name: _defaults(config, name, command, top if _takes_run_options(command) else shared)
        for name, command in commands.items()
    }


def was_typed(context: click.Context, name: str) -> bool:
    return context.get_parameter_source(name) is click.ParameterSource.COMMANDLINE


def subcommands(command: click.Command) -> dict[str, Any]:
    if not isinstance(command, click.Group):
        return {}
    context = click.Context(command)
    return {name: command.get_command(context, name) for name in command.list_commands(context)}


def _defaults(
    config: Config, table: str, command: click.Command, inherited: dict[str, Any]
) -> dict[str, Any]:
    commands = subcommands(command)
    below = {name: _defaults(config, f"{table}.{name}", sub, inherited) for name, sub in commands.items()}
    return inherited | _options(config, table, command, commands) | below


def _options(config: Config, table: str, command: click.Command, commands: dict[str, Any]) -> dict[str, Any]:
    flags = {str(parameter.name): parameter.opts for parameter in command.params}
    several = {parameter.name for parameter in command.params if parameter.multiple or parameter.nargs == -1}
    texts = config.texts(table, flags, commands)
    return {name: texts[name] if name in several else ",".join(texts[name]) for name in texts}


def _takes_run_options(command: click.Command) -> bool:
    return any(parameter.name == "pipeline" for parameter in command.params)
