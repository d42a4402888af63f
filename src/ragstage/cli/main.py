"""The `ragstage` command."""

import gc
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO, cast

import click

from ragstage import __version__
from ragstage.commands.config import apply_config
from ragstage.commands.output import sturdy
from ragstage.errors import INTERRUPTED, InputError, RagstageError
from ragstage.reports.progress import notice

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""Cases stay in memory and form no cycles. Python's default looks through them for a tenth of a run."""

_MODULES = {
    "demo": "ragstage.cli.setup",
    "init": "ragstage.cli.setup",
    "run": "ragstage.cli.run",
    "rescore": "ragstage.cli.run",
    "show": "ragstage.cli.show",
    "retrieval": "ragstage.trec.commands",
    "compare": "ragstage.compare.commands",
    "gate": "ragstage.compare.commands",
    "baseline": "ragstage.compare.commands",
    "history": "ragstage.compare.commands",
    "report": "ragstage.cli.report",
    "serve": "ragstage.cli.serve",
    "monitor": "ragstage.monitor.commands",
    "testset": "ragstage.testset.commands",
    "judge": "ragstage.calibration.commands",
    "checklist": "ragstage.checklist.commands",
    "cache": "ragstage.cli.cache",
}
"""Each command's module, in the order of the help."""


class _RedactingStream:
    """Standard error, which also carries what a user's pipeline or judge prints and logs."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        from ragstage.redaction import redact_message

        # click writes bytes to find out whether a stream refuses them.
        self._stream.write(redact_message(text) if isinstance(text, str) else text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Loads only that command or, for a name that is unknown, all those that click may suggest."""
        for name in [cmd_name] if cmd_name in _MODULES else _MODULES:
            self.add_command(getattr(import_module(_MODULES[name]), name))
        return self.commands.get(cmd_name)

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
    apply_config(context, config)


def main() -> None:
    sys.stdout, sys.stderr = sturdy(sys.stdout), cast(TextIO, _RedactingStream(sturdy(sys.stderr)))
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        _check_arguments()
        try:
            app(prog_name="ragstage")
        finally:
            print(end="", flush=True)  # a full disk may show only now
    except RagstageError as error:
        notice(f"Error: {error}")
        sys.exit(error.exit_status)


def _check_arguments() -> None:
    for argument in sys.argv[1:]:
        try:
            argument.encode()
        except UnicodeEncodeError:
            raise InputError(f"{argument} is not UTF-8 text. Type it again, or rename the file.") from None
