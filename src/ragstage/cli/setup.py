"""`ragstage demo` and `ragstage init`."""

from pathlib import Path

import click

from ragstage.commands import options
from ragstage.commands.output import print_json
from ragstage.reports.progress import progress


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

    with Database() as database, progress("Scoring two runs") as advance:
        story = asyncio.run(play(options.judge_settings(context), database, advance))
    print_json(story._asdict()) if json else print_story(story)


@click.command()
@click.argument("folder", type=Path, default=Path(), help="Where to write the files.")
@click.option("--ci", type=click.Choice(["github"]), help="Also write a CI workflow.")
def init(folder: Path, ci: str | None) -> None:
    """Write a config, cases, a pipeline and rubrics to start from."""
    from ragstage.cli.starter import write_starter
    from ragstage.reports.screen import Screen

    written = write_starter(folder, github=ci == "github")
    screen = Screen()
    screen.table(
        ("", ""), [("wrote" if new else "kept", str(folder / name)) for name, new in written.items()]
    )
    if ci:
        screen.line("\nThe workflow installs requirements.txt. List ragstage there as: ragstage @ git+URL")
    screen.next_step(
        "Run it as it is. Then put your own steps in pipeline.py, and your questions in cases.jsonl.",
        "ragstage run",
    )
