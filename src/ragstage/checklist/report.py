"""The checklist in the terminal."""

from ragstage.checklist.records import Checklist
from ragstage.reports.screen import Screen
from ragstage.reports.wording import count


def print_checklist(checklist: Checklist) -> None:
    screen = Screen()
    misses = [check for check in checklist.checks if check.status == "miss"]
    verdict = f"{count(len(misses), 'check')} missed" if misses else "the set-up can be trusted"
    screen.line(f"Checklist for run {checklist.run}: {verdict}", style="bold")
    screen.line()
    for check in checklist.checks:
        screen.line(
            f"{check.status.replace('miss', 'MISS'):<6}{check.name}", style="bold" * (check.status == "miss")
        )
        screen.line(check.finding, indent=8, style="dim")
        if check.command:
            screen.unwrapped(" " * 8 + check.command, style="cyan")
    if misses:
        screen.next_step(f"Start with the first miss ({misses[0].name}):", misses[0].command)
    else:
        screen.next_step("Check each change with the gate:", "ragstage gate")
