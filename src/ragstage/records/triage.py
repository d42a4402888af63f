"""Error analysis: categories of failure, and cases filed into them."""

from enum import IntEnum

from ragstage.records.base import Record


class Kind(IntEnum):
    """The numbers of the categories that every store starts with."""

    RETRIEVER_MISS = 1
    STALE_VERSION = 2
    CONTEXT_TRUNCATION = 3
    UNSUPPORTED_DETAIL = 4
    CONTRADICTION = 5
    INCOMPLETE = 6
    PROMPT_GAP = 7
    JUDGE_ERROR = 8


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
