"""`ragstage demo` and `ragstage init`."""

import shlex
from pathlib import Path

import click

from ragstage.commands import options
from ragstage.commands.output import print_json
from ragstage.reports.progress import progress

_MOST_APPS_SHOWN = 5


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
    from ragstage.cli.starter import write_starter
    from ragstage.pipelines.apps.finding import apps_in
    from ragstage.reports.screen import Screen

    apps = apps_in(folder)
    written = write_starter(folder, github=ci == "github", app=apps[0] if apps else None)
    screen = Screen()
    screen.table(
        ("", ""), [("wrote" if new else "kept", str(folder / name)) for name, new in written.items()]
    )
    if ci:
        screen.line("\nThe workflow installs requirements.txt. List ragstage there as: ragstage @ git+URL")
    if apps:
        screen.line(f"\nFound {', '.join(apps[:_MOST_APPS_SHOWN])}. An app runs as it is, with no change.")
        advice = "Put your own questions in your test set. Then point ragstage at the app:"
        screen.next_step(advice, shlex.join(["ragstage", "run", "--pipeline", apps[0]]))
    else:
        advice = "Run it as it is. Then put your own steps in pipeline.py, and your questions in cases.jsonl."
        screen.next_step(advice, "ragstage run")
