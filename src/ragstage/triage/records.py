"""Error analysis: categories of failure, and cases filed into them."""

from typing import Literal

from ragstage.records.base import Record
from ragstage.records.run import Outcome, Stage


class Category(Record, frozen=True):
    number: int
    name: str
    meaning: str
    owner: str
    fix: str
    """What is planned."""


class Filing(Record, frozen=True):
    run_id: str
    case_id: str
    category: int
    note: str
    rater: str
    filed: str
    """ISO 8601, in UTC."""


class QueuedCase(Record, frozen=True, omit_defaults=False):
    id: str
    question: str
    outcome: Outcome
    stage: Stage | None
    detail: str | None
    category: str
    filed_by: str | None
    """None while the category is only suggested."""
    note: str = ""
    earlier_by: str | None = None
    """Who chose this category in an earlier run, while nobody has confirmed it in this one."""
    others: list[Filing] = []
    """The filings of other reviewers, which stand too."""


Fate = Literal["fixed", "open", "moved", "changed", "unchecked", "edited", "absent"]
"""What became of a case that was filed in an earlier run.

fixed: its output changed and passes, on the same labels and by the same judge. open: it fails as before.
moved: it fails at another stage. changed: only a person saw its fault, and its output is another now.
unchecked: no score like the earlier one says. edited: its question or labels changed. absent: it is not in
this run.
"""


class FollowedCase(Record, frozen=True):
    filing: Filing
    question: str
    fate: Fate


class Tally(Record, frozen=True, omit_defaults=False):
    category: Category
    filed: list[QueuedCase]
    """By people, in this run."""
    suggested: int
    """Cases of the queue that wait here for a person."""
    earlier: dict[Fate, list[str]]
    """The ids of the cases that were filed here in earlier runs."""
    followed: list[FollowedCase] = []
    """The same cases, with each reviewer's filing."""


class Analysis(Record, frozen=True, omit_defaults=False):
    run: str
    cases: int
    queue: list[QueuedCase]
    taxonomy: list[Tally]
