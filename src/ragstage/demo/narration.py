"""The demo's story in the terminal."""

from ragstage.compare.terminal import print_comparison
from ragstage.demo.story import Story
from ragstage.diagnosis.advice import next_step
from ragstage.reports.run_sections import run_sections
from ragstage.reports.screen import Screen
from ragstage.reports.terminal import print_sections
from ragstage.sweep.report import sweep_sections


def print_story(story: Story) -> None:
    screen = Screen()
    print_sections(run_sections(story.before), next_step=False)
    screen.heading(f"Advice: {next_step(story.before).text}")
    screen.heading(f"So the demo sweeps one setting, to {story.fix}.")
    print_sections(sweep_sections(story.sweep), next_step=False)
    screen.heading("Then it runs the best setting on all the cases.")
    print_comparison(story.comparison, story.after)
    screen.line()
    screen.line("Browse it all with 'ragstage serve', or start on your own pipeline with 'ragstage init'.")
