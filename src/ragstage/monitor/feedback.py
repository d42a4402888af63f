"""Reads what a user thought of an answer as a number. Higher is better."""

from collections.abc import Mapping

from ragstage.formats.rows import column_key
from ragstage.monitor.records import Feedback

UNREADABLE = "the feedback is no number, true or false, or word such as up or down"

_GOOD = "true yes up thumbsup upvote like liked good positive helpful 👍"
_BAD = "false no down thumbsdown downvote dislike disliked bad negative unhelpful nothelpful 👎"
_WORDS = dict.fromkeys(_GOOD.split(), 1.0) | dict.fromkeys(_BAD.split(), 0.0)
_NOT_GIVEN = ("", "none", "null", "nan", "na")
_INNER_FIELDS = ("score", "value", "rating", "thumbs", "vote")
_LARGEST = 1000


def feedback_of(value: object) -> Feedback | None:
    """Returns None where the user gave none. A thumb is 1 or 0, also where the log writes -1 for down."""
    if isinstance(value, Mapping):
        inner = next((value[name] for name in _INNER_FIELDS if value.get(name) is not None), None)
        return feedback_of(inner) if inner is not None else "skipped" if any(value.values()) else None
    text = str(value).strip()
    word = text[:1] if text[:1] in _WORDS else column_key(text) or text
    if word in _NOT_GIVEN:
        return None
    try:
        number = float(text)
    except ValueError:
        return _WORDS.get(word, "skipped")
    return max(number, 0.0) if abs(number) <= _LARGEST else "skipped"
