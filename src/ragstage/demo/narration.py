"""The demo's story in the terminal."""

from ragstage.compare.terminal import print_comparison
from ragstage.demo.story import Story
from ragstage.diagnosis.advice import next_step
from ragstage.reports.run_sections import run_sections
from ragstage.reports.screen import Screen
from ragstage.reports.terminal import print_sections


def print_story(story: Story) -> None:
    screen = Screen()
    print_sections(run_sections(story.before), next_step=False)
    screen.heading(f"Advice: {next_step(story.before).text}")
    screen.heading(f"So the demo changes one thing, and runs again: {story.fix}.")
    print_comparison(story.comparison, story.after)
    screen.line()
    screen.line("Browse both runs with 'ragstage serve', or start on your own pipeline with 'ragstage init'.")
