"""`ragstage demo` and `ragstage init`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ragstage.commands import options
from ragstage.commands.output import print_json, reading_store
from ragstage.reports.progress import progress

if TYPE_CHECKING:
    from ragstage.records.run import Run

_MOST_APPS_SHOWN, _RECENT_RUNS = 5, 50


@click.command()
@options.judge
@options.json
@options.judging(without=("rubrics",))
@click.pass_context
def demo(context: click.Context, /, json: bool, **_: object) -> None:
    """Diagnose an example bot, apply the fix, and see the gain."""
    import asyncio

    from ragstage.demo.narration import print_story
    from ragstage.demo.story import play
    from ragstage.store.database import Database

    with Database() as database, progress("Diagnosing, sweeping and fixing") as advance:
        story = asyncio.run(play(options.judge_settings(context), database, advance))
    print_json(story._asdict()) if json else print_story(story)


@click.command()
@click.argument("folder", type=Path, default=Path(), help="Where to write the files.")
@click.option("--ci", type=click.Choice(["github"]), help="Also write a CI workflow.")
def init(folder: Path, ci: str | None) -> None:
    """Write a config, cases, a pipeline and rubrics to start from."""
    from ragstage.cli.starter import BASELINE, CONFIG, write_starter
    from ragstage.pipelines.apps.finding import apps_in
    from ragstage.reports.screen import Screen

    apps, last_run = apps_in(folder), _last_run() if folder.resolve() == Path.cwd().resolve() else None
    settings = last_run.settings if last_run else None
    written = write_starter(folder, github=bool(ci), app=apps[0] if apps else None, last_run=settings)
    screen = Screen()
    screen.table(
        ("", ""), [("wrote" if new else "kept", str(folder / name)) for name, new in written.items()]
    )
    if last_run and written[CONFIG]:
        but = ", except --set: make those values your app's defaults" * bool(last_run.settings.params)
        screen.line(f"\n{CONFIG} has the options of run {last_run.id}{but}.")
    if ci:
        screen.line("\nThe workflow installs requirements.txt. List ragstage there as: ragstage @ git+URL")
    if "cases.jsonl" not in written:
        if last_run and not (folder / BASELINE).exists():
            screen.next_step(
                "Save a good run as the baseline that the gate compares with:", "ragstage baseline"
            )
        else:
            screen.next_step(f"Try {'what CI will run' if ci else 'it'}:", "ragstage run && ragstage gate")
    elif apps:
        screen.line(f"\nFound {', '.join(apps[:_MOST_APPS_SHOWN])}. An app runs as it is, with no change.")
        advice = "Put your own questions in cases.jsonl, or name your sheet. Then run the app:"
        screen.next_step(advice, shlex.join(["ragstage", "run", "--pipeline", apps[0]]))
    else:
        advice = "Run it as it is. Then put your own steps in pipeline.py, and your questions in cases.jsonl."
        screen.next_step(advice, "ragstage run")


def _last_run() -> "Run | None":
    """The last run that was made here from files, on all of its cases."""
    from ragstage.diagnosis.advice import rerun_command
    from ragstage.records.redacted import has_hidden_parts
    from ragstage.store.runs import RunStore

    with reading_store() as database:
        runs = RunStore(database).headers(_RECENT_RUNS, imported=False)
    whole = (run for run in runs if not (run.rescores or run.settings.smoke or run.settings.tags))
    repeatable = (run for run in whole if rerun_command(run) and not has_hidden_parts(run.settings))
    return next((run for run in repeatable if Path(run.settings.cases or "").exists()), None)
