"""The Markdown report of `judge compare`, and the screen of `judge promote`."""

from ragstage.calibration.switching.records import Migration, Promotion
from ragstage.calibration.wording import brief, in_full, notes_and_usage
from ragstage.reports.blocks import NextStep, Notes, Paragraph, Section, Table
from ragstage.reports.markdown import to_markdown
from ragstage.reports.terminal import print_sections
from ragstage.reports.wording import number
from ragstage.text.wording import some

_IDS_SHOWN = 10


def render_migration(migration: Migration, command: str | None) -> str:
    """Returns the report as Markdown. `command` promotes the new judge, where that can be done."""
    verdict = Paragraph("Agreement with people did not fall.", "strong")
    step = NextStep("Pin the new judge.", command or "ragstage judge promote JUDGE")
    if migration.obstacles:
        verdict = Paragraph("Do not promote.", "strong")
        step = NextStep("Keep the old judge, or fix the new one and compare again.")
    title = f"Judge migration: {migration.old} to {migration.new}"
    summary = Section(title, [verdict, Notes(migration.obstacles)])
    ending = Section("", [notes_and_usage(migration.notes, migration.usage), step])
    return to_markdown([summary, _agreement(migration), _shifts(migration), ending])


def print_promotion(promotion: Promotion) -> None:
    migration, old = promotion.migration, promotion.migration.old
    title = f"Pinned {migration.new}, in {promotion.config} and in the store."
    if not promotion.promoted:
        title = f"Not pinned: {' '.join(migration.obstacles)}"
        step = NextStep("See the cases that it gets wrong with 'ragstage judge calibrate --judge JUDGE'.")
    elif old:
        step = NextStep("Score your last run, and any baseline, with it:", "ragstage rescore latest")
    else:
        step = NextStep("See what else the set-up lacks:", "ragstage checklist")
    rows = [
        (c.criterion, f"{c.new.cases:,}", number(c.old.kappa.value if old else None), brief(c.new.kappa))
        for c in migration.agreement
        if c.labels == "held out"
    ]
    against = Paragraph(f"Compared with {old}." if old else "There is no other judge to compare with.")
    table = Table(("criterion", ">labels", ">old kappa", "new kappa"), rows)
    print_sections(
        [Section(title, [against, table, notes_and_usage(migration.notes, migration.usage), step])]
    )


def _agreement(migration: Migration) -> Section:
    rows = [
        (f"{c.criterion}, {c.labels}", f"{c.new.cases:,}", name, brief(old), brief(new))
        for c in migration.agreement
        for name, old, new in (("kappa", c.old.kappa, c.new.kappa), ("agree", c.old.rate, c.new.rate))
    ]
    findings = []
    for change in (change for change in migration.agreement if change.labels == "held out"):
        findings.append(f"{change.criterion}: kappa changes by {in_full(change.kappa, signed=True)}.")
        for word, ids in (("right", change.mended), ("wrong", change.broken)):
            if ids:
                findings.append(f"{change.criterion}: {len(ids):,} newly {word}: {some(ids, _IDS_SHOWN)}")
    table = Table(("labels", ">cases", "", "old", "new"), rows)
    caption = "Held-out labels are those that neither judge is shown as an example."
    return Section(f"Agreement with {migration.source}", [table, Notes(findings)], caption=caption)


def _shifts(migration: Migration) -> Section:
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
    return Section(
        "Scores on the full set" + (f" (run {migration.run})" if migration.run else ""),
        [Table(("metric", ">cases", ">old", ">new", "change", ">differ"), rows)],
        caption="The answers are the same, so all of this change is the judge's. Move thresholds by as much, "
        "and score baselines again.",
    )
