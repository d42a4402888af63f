"""Text that was cut from a longer one, and knows where each of its characters came from."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

Span = tuple[int, int]


class Excerpt(NamedTuple):
    text: str
    starts: Sequence[int]
    ends: Sequence[int]
    """For each character, its span in the original. An escape such as \\u00e9 spans several."""

    @classmethod
    def whole(cls, text: str) -> "Excerpt":
        return cls(text, range(len(text)), range(1, len(text) + 1))

    @classmethod
    def added(cls, text: str, at: int) -> "Excerpt":
        """Text that the original does not have, such as a line break between two fields."""
        return cls(text, [at] * len(text), [at] * len(text))

    @classmethod
    def joined(cls, parts: Sequence["Excerpt"]) -> "Excerpt":
        starts, ends = [at for p in parts for at in p.starts], [at for p in parts for at in p.ends]
        return cls("".join(part.text for part in parts), starts, ends)

    def part(self, start: int, end: int) -> "Excerpt":
        return Excerpt(self.text[start:end], self.starts[start:end], self.ends[start:end])

    def without(self, spans: Iterable[Span]) -> "Excerpt":
        """The text without these spans, which may overlap. If any is cut, the rest is stripped."""
        parts, position = [], 0
        for start, end in sorted(spans):
            parts.append(self.part(position, start))
            position = max(position, end)
        if not parts:
            return self
        rest = Excerpt.joined([*parts, self.part(position, len(self.text))])
        return rest.part(len(rest.text) - len(rest.text.lstrip()), len(rest.text.rstrip()))

    def original_span(self, start: int, end: int) -> Span | None:
        """Where a span of this text lies in the original, or None if it is empty or out of range."""
        return (self.starts[start], self.ends[end - 1]) if 0 <= start < end <= len(self.text) else None
