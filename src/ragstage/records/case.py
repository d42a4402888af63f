"""A test case and its labels."""

from typing import Literal

from ragstage.records.base import Record, digest


class Turn(Record, frozen=True):
    """An earlier message of a conversation."""

    role: str
    content: str

    @property
    def is_from_user(self) -> bool:
        return self.role.lower() in ("user", "human")


class Evidence(Record, frozen=True):
    """One needed fact, in exactly one form."""

    text: str | None = None
    passage: str | None = None
    chunk_id: str | None = None
    doc_id: str | None = None
    start: int | None = None
    end: int | None = None
    any: tuple["Evidence", ...] = ()
    grade: float = 1
    by_machine: bool = False
    """Found by ragstage, and not yet confirmed by a person."""

    @property
    def form(self) -> Literal["any", "quote", "passage", "span", "chunk", "document"]:
        if self.any:
            return "any"
        if self.text is not None:
            return "quote"
        if self.passage is not None:
            return "passage"
        if self.start is not None:
            return "span"
        return "document" if self.chunk_id is None else "chunk"

    @property
    def alternatives(self) -> tuple["Evidence", ...]:
        """The plain items of which one must be found."""
        return tuple(plain for item in self.any for plain in item.alternatives) if self.any else (self,)

    def describe(self) -> str:
        return self._words() + " (found by machine)" * self.by_machine

    def _words(self) -> str:
        place = f" in {self.doc_id}" if self.doc_id else ""
        match self.form:
            case "any":
                return " or ".join(item.describe() for item in self.any)
            case "quote" | "passage":
                return f'"{self.text or self.passage}"{place}'
            case "span":
                return f"characters {self.start}-{self.end}{place}"
            case "chunk":
                return f"chunk {self.chunk_id}{place}"
            case "document":
                return f"document {self.doc_id}"


class Finding(Record, frozen=True):
    """How a search for a case's evidence ended."""

    status: Literal["found", "unsure", "unsupported", "failed"]
    reason: str = ""
    """Why nothing was labelled, or what the labels leave out."""
    evidence: tuple[Evidence, ...] = ()
    """With `unsure`, the part of a sentence whose rest did not come back."""
    source: Literal["corpus", "retrieval"] = "corpus"
    depth: int = 0
    """The number of chunks in the longest retrieval that was searched."""


class Case(Record, frozen=True):
    """A question of a test set, with its labels."""

    id: str
    question: str
    reference: tuple[str, ...] = ()
    """Acceptable answers: any one of them is right."""
    facts: tuple[str, ...] = ()
    """Facts that a right answer must all state."""
    evidence: tuple[Evidence, ...] = ()
    answerable: bool | None = None
    """As labelled. `expects_answer` fills in the default."""
    keywords: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    history: tuple[Turn, ...] = ()
    inputs: dict[str, object] = {}
    given_context: tuple[str, ...] | None = None
    """Handed to the generator in place of a retrieval, to test the generator alone."""
    origin: Literal["real", "synthetic"] | None = None
    pinned: bool = False
    group: str | None = None
    metadata: dict[str, object] = {}
    finding: Finding | None = None
    """Set by a run that looked for the evidence itself. It is no part of a test set."""

    @property
    def expects_answer(self) -> bool | None:
        if self.answerable is None and (self.reference or self.facts or self.evidence):
            return True
        return self.answerable

    @property
    def fingerprint(self) -> str:
        """Changes when what is asked or expected changes, and not when a case is only filed anew.

        Evidence that was found by machine follows from the reference, so it does not count.
        """
        asked = (self.question, self.history, self.inputs, self.given_context)
        given = [item for item in self.evidence if not item.by_machine]
        return digest(asked, self.reference, self.facts, given, self.expects_answer, self.keywords)[:12]

    @property
    def needs_evidence(self) -> bool:
        """Whether it has an answer to look for, and no evidence."""
        has_answer = bool(self.expects_answer and (self.reference or self.facts))
        return has_answer and not self.evidence and self.given_context is None


def default_case_id(question: str, history: tuple[Turn, ...], inputs: dict[str, object]) -> str:
    return digest(question, history, inputs)[:12]


def identity_of_cases(fingerprints: dict[str, str]) -> str:
    """Identifies a test set, given each case's fingerprint by id."""
    return digest(sorted(fingerprints.items()))[:12]
