"""Making, converting, checking and editing test sets.

It offers adding a case to a test set, from a run or from elsewhere.
"""

from typing import TYPE_CHECKING

from ragstage.lazy import lazy_exports

if TYPE_CHECKING:
    from ragstage.testset.add import add_from_run
    from ragstage.testset.files import Addition, add_case
else:
    __getattr__ = lazy_exports(__file__)

__all__ = ["Addition", "add_case", "add_from_run"]
