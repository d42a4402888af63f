"""A change of judge: the Markdown report of `judge compare`, and the screen of `judge promote`."""

from ragstage.calibration.agreement.report import brief, in_full, print_notes, with_usage
from ragstage.calibration.switching.records import Migration, Promotion
from ragstage.reports.markdown import plain, table
from ragstage.reports.screen import Screen, printable
from ragstage.reports.wording import number

_IDS_SHOWN = 10


def render_migration(migration: Migration, command: str | None) -> str:
    """`command` promotes the new judge, where that can be done."""
    blocks = [f"## Judge migration: {plain(migration.old or '')} to {plain(migration.new)}"]
    verdict = "Do not promote." if migration.obstacles else "Agreement with people did not fall."
    blocks.append(" ".join([f"**{verdict}**", *map(plain, migration.obstacles)]))
    if migration.agreement:
        blocks += [f"### Agreement with {plain(migration.source)}", *_agreement_blocks(migration)]
    if migration.shifts:
        rows = [
            (
                s.metric,
                f"{s.cases:,}",
                number(s.old),
                number(s.new),
                brief(s.change, signed=True),
                f"{s.changed:,}",
            )
            for s in migration.shifts
        ]
        blocks += [
            f"### Scores on the full set{f' (run {plain(migration.run)})' if migration.run else ''}",
            table(("metric", ">cases", ">old", ">new", "change", ">differ"), rows),
            "The answers are the same, so all of this change is the judge's. Move\nthresholds by as much, "
            "and score baselines again.",
        ]
    if notes := with_usage(migration.notes, migration.usage):
        blocks.append("\n".join(f"- {plain(note)}" for note in notes))
    if migration.obstacles:
        blocks.append("**Next:** keep the old judge, or mend the new one and compare again.")
    elif command:
        blocks.append(f"**Next:** pin the new judge.\n\n    {' '.join(printable(command).splitlines())}")
    else:
        blocks.append("**Next:** pin the new judge with `ragstage judge promote JUDGE`.")
    return "\n\n".join(blocks) + "\n"


def print_promotion(promotion: Promotion) -> None:
    screen, migration = Screen(), promotion.migration
    if promotion.promoted:
        screen.line(f"Pinned {migration.new}, in {promotion.config} and in the store.", style="bold")
    else:
        screen.line(f"Not pinned: {' '.join(migration.obstacles)}", style="bold")
    screen.line(
        f"Compared with {migration.old}." if migration.old else "There is no other judge to compare with."
    )
    screen.line()
    screen.table(
        ("criterion", ">labels", ">old kappa", "new kappa"),
        [
            (
                c.criterion,
                f"{c.new.cases:,}",
                number(c.old.kappa.value if migration.old else None),
                brief(c.new.kappa),
            )
            for c in migration.agreement
            if c.labels == "held out"
        ],
    )
    print_notes(screen, migration.notes, migration.usage)
    if not promotion.promoted:
        screen.next_step("See the cases that it gets wrong with 'ragstage judge calibrate --judge JUDGE'.")
    elif migration.old:
        screen.next_step("Score your last run, and any baseline, with it:", "ragstage rescore latest")
    else:
        screen.next_step("See what else the set-up lacks:", "ragstage checklist")


def _agreement_blocks(migration: Migration) -> list[str]:
    rows = [
        (f"{c.criterion}, {c.labels}", f"{c.new.cases:,}", name, brief(old), brief(new))
        for c in migration.agreement
        for name, old, new in (("kappa", c.old.kappa, c.new.kappa), ("agree", c.old.rate, c.new.rate))
    ]
    findings = []
    for change in (change for change in migration.agreement if change.labels == "held out"):
        findings.append(f"{change.criterion}: kappa changes by {in_full(change.kappa, signed=True)}.")
        findings += [
            f"{change.criterion}: {len(ids):,} newly {word}: "
            f"{', '.join(ids[:_IDS_SHOWN])}{', ...' * (len(ids) > _IDS_SHOWN)}"
            for word, ids in (("right", change.mended), ("wrong", change.broken))
            if ids
        ]
    return [
        table(("labels", ">cases", "", "old", "new"), rows),
        "Held-out labels are those that neither judge is shown as an example.",
        "\n".join(f"- {plain(finding)}" for finding in findings),
    ]
