"""`ragstage cache`: carrying judges' replies from one CI job to the next."""

from pathlib import Path

import click

from ragstage.commands import options
from ragstage.commands.output import print_json, reading_store
from ragstage.reports.progress import progress

cache = click.Group("cache", help="Save and restore judges' replies, for CI.")

file_argument = click.argument("file", type=Path, help="Such as replies.jsonl.gz.")


@cache.command()
@file_argument
@options.json
def save(file: Path, json: bool) -> None:
    """Write every cached reply to one file."""
    from shlex import quote

    from ragstage.formats.cache_file import write_cache_file
    from ragstage.reports.screen import Screen
    from ragstage.reports.wording import count
    from ragstage.store.cache import ReplyCache

    with reading_store("Saving replies") as database:
        saved = write_cache_file(file, ReplyCache(database).items())
    if json:
        return print_json({"file": file, "saved": saved})
    screen = Screen()
    screen.line(f"Saved {count(saved, 'reply', 'replies')} to {file}.")
    return screen.next_step(
        "have CI keep that file, and restore it before the next run.",
        f"ragstage cache restore {quote(str(file))}",
    )


@cache.command()
@file_argument
@options.json
def restore(file: Path, json: bool) -> None:
    """Add a saved file's replies to the cache. A missing file is no error."""
    from ragstage.formats.cache_file import read_cache_file
    from ragstage.reports.screen import Screen
    from ragstage.reports.wording import count
    from ragstage.store.cache import ReplyCache
    from ragstage.store.database import Database

    found = file.exists()  # it does not in the first job
    with Database() as database, progress("Restoring replies"):
        added = ReplyCache(database).add_missing(read_cache_file(file) if found else ())
    if json:
        return print_json({"file": file, "found": found, "added": added})
    screen = Screen()
    if found:
        screen.line(f"Added {count(added, 'new reply', 'new replies')} from {file}.")
    else:
        screen.line(f"There is no {file} yet, so nothing was restored.")
    return screen.next_step("run the test set. A cached reply costs nothing.", "ragstage run CASES")
