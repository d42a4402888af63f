"""No text can make a pattern, or the loop around it, take more than linear time."""

import re
from contextlib import suppress

import pytest
from support.pumping import cpu_limit, grows_too_fast, patterns, slow_text

from ragstage.judges.llm.answers import RefusalReply
from ragstage.judges.llm.shapes import parse_reply
from ragstage.judges.local.lookups import lookups_of
from ragstage.judges.local.passages import Context
from ragstage.judges.local.statements import statements_of
from ragstage.text.markup import document_lines
from ragstage.text.refusals import is_refusal
from ragstage.text.sentences import split_sentences

ROUNDS = 20
# By how each begins: the patterns that never meet a text on which they are slow.
GUARDED = {
    r"[^.].*\.(jsonl?|": "a file's name is short",
    r"\s*(?:true|false|": "only cells of under 100 characters are tried",
    r"(?:'(?:[^'\\]|": "the cell is known to be a list of closed strings",
    r"\s+\S{0,20}$": "only the few characters around a mark are tried",
}


def test_every_pattern_takes_linear_time():
    found = list(patterns())
    assert len(found) > 150 and any(".js" in place for place, _, _ in found)
    slow = {
        place: text
        for place, pattern, methods in found
        if not str(pattern.pattern).startswith(tuple(GUARDED))
        and (text := slow_text(pattern, methods, ROUNDS))
    }
    assert slow == {}


@pytest.mark.parametrize("source", [r"\s+but", r"\((?=[^)]*no)", r"^for (?:\w+ ?){1,2}$", r'["“][^"”]+"x'])
def test_a_slow_pattern_is_found(source):
    assert slow_text(re.compile(source), {"search"}, ROUNDS)


def follow_workings(text):
    lookups_of(statements_of(text), Context(["It has 12 rooms and 13 beds."]), "")


def read_reply(text):
    with suppress(ValueError):
        parse_reply(text, RefusalReply)


@pytest.mark.parametrize(
    ("function", "lead", "unit"),
    [
        (is_refusal, "I do not know", " "),
        (is_refusal, "Sorry, for more ", "a"),
        (is_refusal, "Sorry", " ("),
        (is_refusal, "", "<think></think>a "),
        (is_refusal, '{"answer": [', '"a\\n", '),
        (is_refusal, "Fee", " [1]"),
        (is_refusal, "Fee.\nSources:\n", "- a.md\n"),
        (is_refusal, "", "Thanks, "),
        (split_sentences, "", "“"),
        (split_sentences, "", "‘a "),
        (split_sentences, "", "one two three four\n"),
        (document_lines, "</p>", " "),
        (statements_of, "```\n", "x = y\n"),
        (statements_of, "", "1,"),
        (read_reply, "", "<think>"),
        (follow_workings, "", "12 + 13 = 25, so 26 in total.\n"),
    ],
)
def test_long_texts_take_linear_time(function, lead, unit):
    with cpu_limit(20):
        assert not grows_too_fast(
            function, lead, unit, "x", size=12_000 if function is split_sentences else 3000
        )


def test_a_paragraph_of_many_windows_is_split_like_its_parts():
    parts = ['She said "Stop. Wait here." and left.', "Dr. Lee paid 3.5 dollars (see p. 4) for it."] * 1100
    parts.insert(300, f"It is {'very ' * 3000}long.")
    assert [sentence.text for sentence in split_sentences(" ".join(parts))] == parts
