"""Makes, converts, checks and edits test sets: the `ragstage testset` commands and the evidence page.

`synth` writes cases from a corpus, `mine` samples them from logs, and `label`, `convert` and `check` work
on a set. Other features use `add_case` and `add_from_run`, which pin one case in a test set's file.
"""

from typing import TYPE_CHECKING

from ragstage.lazy import lazy_exports

if TYPE_CHECKING:
    from ragstage.testset.add import add_from_run
    from ragstage.testset.files import Addition, add_case, pinned_in, unpin
else:
    __getattr__ = lazy_exports(__file__)

__all__ = ["Addition", "add_case", "add_from_run", "pinned_in", "unpin"]
