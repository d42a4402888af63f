"""The demo's story in the terminal."""

from ragstage.demo.story import Story
from ragstage.diagnosis.advice import next_step
from ragstage.reports import comparison as words
from ragstage.reports.screen import Screen
from ragstage.reports.terminal import print_findings


def print_story(story: Story) -> None:
    screen = Screen()
    print_findings(screen, story.before)
    screen.heading(f"Advice: {next_step(story.before).text}")
    screen.heading(f"So the demo changes one thing, and runs again: {story.fix}.")
    changes = story.comparison.metrics
    screen.table(words.CHANGE_COLUMNS, [words.change_row(name, change) for name, change in changes.items()])
    screen.line(words.comparison_sentence(story.comparison))
    screen.next_step(
        "Browse both runs with 'ragstage serve', or start on your own pipeline:", "ragstage init"
    )
