"""The `ragstage` command."""

import gc
import sys
from collections import Counter
from importlib import import_module
from keyword import iskeyword
from pathlib import Path
from typing import Any, TextIO, cast

import click

from ragstage import __version__
from ragstage.commands.config import apply_config
from ragstage.commands.output import pipe_safe_stream
from ragstage.errors import INTERRUPTED, InputError, RagstageError
from ragstage.records.params import OWN_PARAMS
from ragstage.reports.progress import notice

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""Cases stay in memory and form no cycles. Python's default looks through them for a tenth of a run."""

_COMMANDS = {
    "demo": ("cli.setup", "Diagnose an example bot, apply the fix, and see the gain."),
    "init": ("cli.setup", "Write a config, cases, a pipeline and rubrics to start from."),
    "run": ("cli.run", "Run a test set, and name the stage that loses answers."),
    "sweep": ("cli.sweep", "Find the best k, chunk size or prompt, and prove the gain."),
    "rescore": ("cli.run", "Score a saved run again, with another judge or other metrics."),
    "show": ("cli.show", "Show a run, a list of its cases, or one case in full."),
    "retrieval": ("trec.commands", "Score TREC and BEIR runs as trec_eval does, and compare them."),
    "compare": ("compare.commands", "Show what changed between runs, and whether it is noise."),
    "gate": ("compare.commands", "Pass or fail a run, for CI."),
    "baseline": ("compare.commands", "Write a run as a small file to commit, for gate --baseline."),
    "history": ("compare.commands", "List the runs in the store, with their headline metrics."),
    "import": ("sharing.commands", "Add a run from CI or a colleague to the history."),
    "push": ("sharing.commands", "Send a run to the history of a shared 'ragstage serve'."),
    "report": ("cli.report", "Write a run as one HTML page, Markdown, JUnit XML or CSV."),
    "serve": ("cli.serve", "Browse runs, label cases and watch production in a browser."),
    "monitor": ("monitor.commands", "Score a sample of production traces, and alert on drift."),
    "testset": ("testset.commands", "Make, convert and check test sets."),
    "judge": ("calibration.commands", "Check the judge against people, and change it safely."),
    "checklist": ("checklist.commands", "Tell whether the set-up can be trusted, and what to fix."),
    "cache": ("cli.cache", "Save and restore judges' replies, for CI."),
}
"""Each command's module and summary, so that `ragstage --help` imports none of them."""


class _RedactingStream:
    """Standard error, which also carries what a user's pipeline or judge prints and logs."""

    def __init__(self, stream: TextIO) -> None:
        from ragstage.redaction import redact_message

        self._stream, self._redact = stream, redact_message

    def write(self, text: str) -> int:
        # click writes bytes to find out whether a stream refuses them.
        self._stream.write(self._redact(text) if isinstance(text, str) else text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Loads only that command or, for a name that is unknown, all those that click may suggest."""
        for name in [cmd_name] if cmd_name in _COMMANDS else _COMMANDS:
            module = import_module(f"ragstage.{_COMMANDS[name][0]}")
            self.add_command(getattr(module, f"{name}_" if iskeyword(name) else name))
        return self.commands.get(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1, which means a failed gate
            sys.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option(
    "--config",
    type=Path,
    metavar="FILE",
    envvar="RAGSTAGE_CONFIG",
    show_envvar=True,
    help="Options from this file, not ragstage.toml.",
)
@click.version_option(__version__, message="ragstage %(version)s", help="Print the version.")
@click.pass_context
def app(context: click.Context, /, config: Path | None) -> None:
    """Find the stage of a RAG pipeline that loses answers. Start with: ragstage demo"""
    sys.stderr = cast(TextIO, _RedactingStream(sys.stderr))
    apply_config(context, config)


def main() -> None:
    sys.stdout = pipe_safe_stream(sys.stdout)
    sys.stderr = pipe_safe_stream(sys.stderr)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        _check_arguments()
        _refuse_repeats(app, sys.argv[1:])
        try:
            app(prog_name="ragstage")
        finally:
            print(end="", flush=True)  # a full disk may show only now
    except RagstageError as error:
        notice(f"Error: {error}")
        sys.exit(error.exit_status)


def _refuse_repeats(
    command: click.Command, arguments: list[str], parent: click.Context | None = None
) -> None:
    """click would silently keep the last value of an option that takes one."""
    context = click.Context(command, parent, resilient_parsing=True, **command.context_settings)
    _, rest, given = command.make_parser(context).parse_args(arguments)
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            hint = f" To try several: ragstage sweep CASES --vary {option.name}=A,B" * (
                option.name in OWN_PARAMS
            )
            raise InputError(f"{option.opts[0]} takes one value, but is given {times} times. Keep one.{hint}")
    if rest and isinstance(command, click.Group) and (below := command.get_command(context, rest[0])):
        _refuse_repeats(below, rest[1:], context)


def _check_arguments() -> None:
    for argument in sys.argv[1:]:
        try:
            argument.encode()
        except UnicodeEncodeError:
            raise InputError(f"{argument} is not UTF-8 text. Type it again, or rename the file.") from None
