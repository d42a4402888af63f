"""Comparisons, gates and the history, in the terminal."""

from collections.abc import Sequence

from ragstage.compare import report as words
from ragstage.compare.history import HistoryLine
from ragstage.compare.records import Comparison, GateResult, Move
from ragstage.records.run import Run
from ragstage.reports.screen import Screen
from ragstage.reports.summary import headline_metrics, judge_status
from ragstage.reports.terminal_case import verdict_words
from ragstage.reports.wording import count, snippet

_MOST_ROWS = 8
_MOST_CASES = 3


def print_comparison(comparison: Comparison, after: Run, *, everything: bool = False) -> None:
    screen = Screen()
    print_changes(screen, comparison, after, everything=everything)
    screen.next_step(*words.comparison_next_step(comparison))


def print_changes(screen: Screen, comparison: Comparison, after: Run, *, everything: bool = False) -> None:
    most = None if everything else _MOST_ROWS
    screen.line(
        f"From {comparison.before} to {comparison.after}: {count(comparison.paired, 'case')}", style="bold"
    )
    screen.line(words.comparison_sentence(comparison))
    screen.line()
    names = (
        list(comparison.metrics) if everything else words.telling_metrics(comparison, headline_metrics(after))
    )
    screen.table(words.CHANGE_COLUMNS, [words.change_row(name, comparison.metrics[name]) for name in names])
    if hidden := len(comparison.metrics) - len(names):
        screen.line(f"and {hidden} more: add --all", indent=2, style="dim")

    every_tag = [
        (tag, name, change) for tag, changes in comparison.tags.items() for name, change in changes.items()
    ]
    if tags := every_tag if everything else words.moved_tags(comparison)[:most]:
        screen.line()
        rows = [words.change_row(f"{snippet(tag, 20)}: {name}", change) for tag, name, change in tags]
        screen.table(("tag", *words.CHANGE_COLUMNS[1:]), rows)
    if moves := words.stage_moves(comparison):
        screen.line()
        screen.table(
            ("lost at", ">before", ">after"),
            [(stage, *map(str, lost)) for stage, lost in comparison.stages.items()],
        )
        screen.line(
            f"Moves: {', '.join(f'{cases} {old} > {new}' for old, new, cases in moves[:most])}.", indent=2
        )
    _print_moves(screen, "Broke", comparison.broke, most)
    _print_moves(screen, "Fixed", comparison.fixed, None if everything else _MOST_CASES)
    if notes := words.comparison_notes(comparison):
        screen.line()
        screen.line("\n".join(notes))


def _print_moves(screen: Screen, heading: str, moves: Sequence[Move], most: int | None) -> None:
    if moves:
        screen.heading(f"{heading}: {len(moves):,}")
        rows = [
            (move.id, move.before if move.after == "pass" else move.after, snippet(move.question, 50))
            for move in moves[:most]
        ]
        screen.table(("", "", ""), rows)


def gate_lines(result: GateResult, run: Run) -> list[tuple[str, str]]:
    """Each check's status and words, with the stage of the cases behind it."""
    cases = {case.id: case for case in run.cases}
    lines, named = [], set[str]()
    for check in words.notable_checks(result):
        lines.append(
            (
                check.status.upper() if check.status == "fail" else check.status,
                f"{check.name}: {check.reason}",
            )
        )
        for case_id in check.cases[:_MOST_CASES] if check.status in ("fail", "incomplete") else ():
            case = cases.get(case_id)
            if case_id not in named:
                lines.append(
                    (
                        "",
                        f"- {case_id}"
                        + (f" {verdict_words(case)}: {snippet(case.question, 40)}" if case else ""),
                    )
                )
            named.add(case_id)
    return lines


def print_gate(result: GateResult, run: Run) -> None:
    screen = Screen()
    screen.line(f"Run {run.id}. {words.gate_sentence(result)}", style="bold")
    if status := judge_status(run):
        screen.line(f"By the {status}.", style="dim")
    screen.line()
    screen.table(("", ""), gate_lines(result, run))
    if notes := [*run.warnings, *(words.comparison_notes(result.comparison) if result.comparison else ())]:
        screen.line()
        screen.line("\n".join(notes))
    screen.next_step(*words.gate_next_step(result))


def print_history(lines: Sequence[HistoryLine]) -> None:
    screen = Screen()
    if not lines:
        screen.line("The store has no runs yet.")
        screen.next_step("See how it works on an example:", "ragstage demo")
        return
    screen.unwrapped(
        f"{'date':11}{'run':12}{'commit':9}{'recall':8}{'mrr':5}{'right':6}{'halluc':7}{'':3}note",
        style="dim",
    )
    legend: dict[str, str] = {}
    for line in lines:
        marks = {
            ("T", "test set changed"): line.test_set_changed,
            ("J", "judge changed"): line.judge_changed,
            ("S", "subset"): line.subset,
            ("!", "incomplete"): line.incomplete,
        }
        shown = dict(mark for mark, applies in marks.items() if applies)
        legend |= shown
        screen.unwrapped(f"{_history_cells(line)}{''.join(shown):2} {snippet(line.note or '', 200)}".rstrip())
    if legend:
        screen.line(", ".join(f"{mark} {meaning}" for mark, meaning in legend.items()), style="dim")
    if len(lines) > 1:
        screen.next_step("See what the last change did:", "ragstage compare previous latest")
    else:
        screen.next_step("See where it loses answers:", "ragstage show latest")


def _history_cells(line: HistoryLine) -> str:
    means = {
        name: f"{summary.mean:.2f}" for name, summary in line.metrics.items() if summary.mean is not None
    }
    recall = next(
        (mean + name.removeprefix("recall") for name, mean in means.items() if "recall" in name), "-"
    )
    commit = (line.commit or "-")[:7] + "+" * (line.commit or "").endswith("-dirty")
    mrr, right, hallucinated = (means.get(name, "-") for name in ("mrr", "correctness", "hallucination_rate"))
    date, run = line.started[:10], line.id.partition("-")[2]
    return f"{date:11}{run:12}{commit:9}{recall:8}{mrr:5}{right:6}{hallucinated:7}"
