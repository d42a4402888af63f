"""The spans of one trace, and which lie within which."""

from collections.abc import Iterable
from functools import cache

from ragstage.records.span import Span

_DEEPEST_TREE = 256


class Tree:
    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = sorted(spans, key=lambda span: (span.start, -span.end, span.id))
        parents = {span.id: span.parent for span in self.spans}

        @cache
        def lineage(parent: str | None) -> frozenset[str]:
            found: set[str] = set()
            while parent is not None and parent not in found and len(found) < _DEEPEST_TREE:
                found.add(parent)
                parent = parents.get(parent)
            return frozenset(found)

        self._lineage = lineage

    def above(self, span: Span) -> frozenset[str]:
        """The ids of its ancestors."""
        return self._lineage(span.parent) - {span.id}

    def of(self, *roles: str) -> list[Span]:
        return [span for span in self.spans if span.role in roles]

    def innermost(self, spans: list[Span]) -> list[Span]:
        """Those that hold none of the others."""
        holders = {ancestor for span in spans for ancestor in self.above(span)}
        return [span for span in spans if span.id not in holders]

    def outside(self, spans: list[Span], others: list[Span]) -> list[Span]:
        """Those that lie within none of `others`."""
        ids = {span.id for span in others}
        return [span for span in spans if ids.isdisjoint(self.above(span))]
