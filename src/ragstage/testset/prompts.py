"""What a model is asked when it writes a test set. Corpus text only ever travels as fenced data."""

from typing import Literal

from msgspec import Struct

_ASKER = """\
You write test questions for a search assistant. The asker has never seen the passage: name the subject, \
never mention a passage, text or document, and use your own words, not its phrases. Write questions and \
answers in the language of the passage."""
_QUOTE = "A quote is the shortest unbroken stretch of the passage that proves the answer, copied exactly."

QUESTIONS = f"""{_ASKER}
Write one question for each entry of kinds, each about a different fact that the passage states:
specific: a full, precise question about one detail
broad: how a newcomer who lacks the right terms would put it
terse: two to five words, as typed into a search box
Give a short answer that the passage alone supports. {_QUOTE} Write fewer if the facts run out."""

MULTI_HOP = f"""{_ASKER}
Write one question that needs a fact from first and a fact from second, so that neither passage answers it \
alone, with a short answer and one quote from each. {_QUOTE} If they cannot be joined, leave every field \
empty."""

AMBIGUOUS = f"""{_ASKER}
Write one short question that leaves out a detail, so that it has two readings which the passage answers \
differently. For each reading give the answer, saying which reading it is, and a quote. {_QUOTE} Also give \
the question that a careful assistant would ask back. If there is no such question, leave every field \
empty."""

UNANSWERABLE = f"""{_ASKER}
Write one question on the passage's subject that a user might well ask, that the passage does not answer, \
and that general knowledge cannot answer either."""

IS_ANSWERED = "Say whether the passages hold the answer to the question, in whole or in part."

CONFLICT = """\
Rewrite the quote so that it gives a different, plausible answer to the question, and change nothing else. \
Then give that answer, as briefly as the original one. Keep the language of the quote."""


class Question(Struct):
    kind: Literal["specific", "broad", "terse"]
    question: str
    answer: str
    quote: str


class QuestionsReply(Struct):
    questions: list[Question]


class MultiHopReply(Struct):
    question: str
    answer: str
    first_quote: str
    second_quote: str


class Interpretation(Struct):
    answer: str
    quote: str


class AmbiguousReply(Struct):
    question: str
    readings: list[Interpretation]
    question_back: str


class UnanswerableReply(Struct):
    question: str


class IsAnsweredReply(Struct):
    answered: bool


class ConflictReply(Struct):
    rewritten_quote: str
    answer: str
