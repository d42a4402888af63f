"""Error analysis: filing the worst cases, and what later runs made of them.

It offers the time of the last review.
"""

from typing import TYPE_CHECKING

from ragstage.lazy import lazy_exports

if TYPE_CHECKING:
    from ragstage.triage.store import last_review
else:
    __getattr__ = lazy_exports(__file__)

__all__ = ["last_review"]
