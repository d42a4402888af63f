"""Finds what could be misread in a table, so that the user is asked and nothing is guessed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from ragstage.formats.conversations import is_conversation
from ragstage.formats.layouts import (
    GOLD_FIELDS,
    KNOWN_COLUMNS,
    MEANINGS,
    NOTHING,
    OWN_FIELDS,
    RECORDED_FIELDS,
    SAME_SLOT,
    USUAL_NAMES,
    AmbiguityError,
    ColumnMap,
)
from ragstage.formats.paths import leaf_paths, name_key
from ragstage.formats.rows import Row, column_key

_GOLD = "gold|golden|expected|reference|ref|groundtruth|gt|true|correct|ideal|target|human|standard"
_TEXTS = "contexts?|passages?|chunks?|texts?|snippets?|quotes?|excerpts?|evidence"
_FILES = "(?:source|doc|document|file)+(?:s|names?|ids?)?"
_LISTS = "documents|docs|chunks|passages"
_LOOKS_LIKE = {
    "reference": re.compile(rf"(?:{_GOLD})+(?:answer|response|output|reply|truth)?s?(?:text)?|answers"),
    "answer": re.compile(
        r"(?:model|llm|gpt\w{0,6}|bot|chatbot|rag|ai|assistant|system|generated|predicted|pred|actual|final|our)?"
        r"(?:answer|response|output|reply|completion|prediction|generation)+s?(?:text)?|generated|actual"
    ),
    "retrieved": re.compile(
        rf"(?:retrieved|retrieval|search|top\w?)(?:{_TEXTS}|{_FILES}|results?)+|{_LISTS}"
    ),
    "passages": re.compile(rf"(?:{_GOLD}|relevant|supporting|source|evidence)(?:{_TEXTS})+"),
    "doc_ids": re.compile(rf"(?:{_GOLD}|relevant){_FILES}"),
}
_SATISFIED_BY = {
    "reference": {"reference", "facts"},
    "answer": {"answer"},
    "retrieved": RECORDED_FIELDS - {"answer"},
    **dict.fromkeys(GOLD_FIELDS, frozenset(GOLD_FIELDS)),
}
"""The fields that scores need, each with the fields that can take its place."""
_GOLDEN_SET_COLUMNS = re.compile(rf"{_FILES}|pages?|pagenum(?:ber)?|difficulty|questiontype")
_LOG_COLUMNS = {"latency", "model", "error", "citations", "tokens", "cost", "usage", "time", "timestamp"}
_LIKE_A_QUESTION = re.compile(r"question|query|prompt|input|^q$")
_OWN_SPELLINGS = {column_key(field): field for field in OWN_FIELDS} | {"contexts": "retrieved"}
_LONGEST_NAME = 40


@lru_cache(maxsize=4096)
def likely_field(column: str) -> str | None:
    """The field that a column with an unknown name seems to hold, by its words or as a typo."""
    key = name_key(column)
    if key in KNOWN_COLUMNS or len(key) > _LONGEST_NAME or key.startswith("__"):
        return None
    worded = (field for field, pattern in _LOOKS_LIKE.items() if pattern.fullmatch(key))
    # Many words are within a few letters of some tool's name for a field, so those must be nearer than ours.
    alike = get_close_matches(key, _OWN_SPELLINGS, cutoff=0.8)
    alike = alike or get_close_matches(key, USUAL_NAMES, cutoff=0.9)
    spellings = _OWN_SPELLINGS | USUAL_NAMES
    slips = (spellings[known] for known in alike if abs(len(known) - len(key)) <= 2 - (known in key))
    field = next(worded, None) or next(slips, "")
    return SAME_SLOT.get(field, field) or None


def text_path(columns: Mapping[str, Any], field: str) -> str | None:
    """The path among these columns that most likely holds the field's text."""

    def likelihood(path: str) -> tuple[bool, ...]:
        text, last = texts[path], re.split(r"[.]", path)[-1]
        if field != "question":
            return likely_field(last) == field or column_key(last) == field, " " in text, len(text) > 40
        named = likely_field(last) == field or bool(_LIKE_A_QUESTION.search(column_key(last)))
        return text.rstrip().endswith(("?", "\uff1f", "\u061f")), " " in text, named

    found = {
        path: leaf for column, value in columns.items() for path, leaf in leaf_paths(column, value).items()
    }
    texts = {path: leaf for path, leaf in found.items() if isinstance(leaf, str)}
    best = max(texts, key=likelihood, default=None)
    return best if best is None or best in columns else best.replace("[]", "[-1]")


class AmbiguityChecks:
    """Checks a column map. `examples` has a value for each column, and `head` the table's first rows."""

    def __init__(
        self,
        name: str,
        plan: ColumnMap,
        mapped: Mapping[str, str],
        examples: Mapping[str, Any],
        head: Sequence[Row],
    ) -> None:
        self._name, self._plan, self._mapped, self._examples, self._head = name, plan, mapped, examples, head
        self._column = {field: column for column, field in plan.fields.items()}
        self._present = {*self._column, *plan.reached, *mapped}
        self._unused = {
            column: value
            for column, value in examples.items()
            if column not in plan.fields and column not in plan.inside and not isinstance(value, bool | None)
        }

    def missing_text(self, *, needs_question: bool) -> Iterator[AmbiguityError]:
        """Finds fields that must be text, and are missing or hold something else."""
        if needs_question and "question" not in self._present:
            path = text_path(self._unused, "question") or text_path(self._examples, "question")
            path = path or str(next(iter(self._examples), "NAME"))
            yield self._doubt("no field 'question'.", {"the question": {"question": path}})
        for field in ("question", "answer", "reference"):
            column = self._column.get(field, "")
            # An answer in a sheet's cell may be JSON, and still be the answer.
            value = self._examples.get(column) if field == "question" else self._first(column)
            item = value[0] if isinstance(value, list) and value else value
            fits = not isinstance(item, dict) or (field == "question" and is_conversation(value))
            if not fits and (path := text_path({column: value}, field)):
                yield self._doubt(
                    f"'{column}' must be text, and holds objects.", {f"the {field}": {field: path}}
                )

    def unread_columns(self, wanted: Sequence[str]) -> Iterator[AmbiguityError]:
        """Finds unread columns that look like a `wanted` field which is missing."""
        for column, value in sorted(self._unused.items(), key=lambda pair: " " not in str(pair[1])):
            outer, _, inner = str(column).partition(".")
            meanings = next(
                (m for name, m in self._plan.layout.objects.items() if name_key(name) == name_key(outer)), {}
            )
            field = likely_field(inner or column) or next(iter(meanings.values()), "")
            if name_key(column) == "answers" and "reference" in self._column:
                field = "answer"
            if field not in wanted or self._present & _SATISFIED_BY[field] or not _has_words(value):
                continue
            is_text = field in ("answer", "reference") and isinstance(value, dict | list)
            path = (is_text and text_path({column: value}, field)) or column
            readings = {MEANINGS.get(field, f"the {field}"): {field: path}}
            if field == "answer" and "reference" in wanted and "reference" not in self._present:
                readings["the reference"] = {"reference": path, "answer": NOTHING}
            elif field == "doc_ids" or (re.fullmatch(_LISTS, name_key(column)) and "passages" in wanted):
                readings[MEANINGS["passages"]] = {"passages": path}
            problem = (
                f"'{column}' is not read, and looks like a field that is missing. Did you mean '{field}'?"
            )
            yield self._doubt(problem, readings | {"not to be read": {field: NOTHING}})

    def two_answers(self) -> Iterator[AmbiguityError]:
        if (column := self._column.get("answer")) is None or "answer" in self._mapped:
            return
        is_gold = name_key(column) == "answer" and (
            "reference" not in self._present or self._same(column, self._column.get("reference", ""))
        )
        for other, value in self._unused.items():
            known = USUAL_NAMES.get(name_key(other)) == "answer"
            if is_gold:
                is_rival = known or likely_field(other) == "answer"
            else:
                is_rival = known and name_key(column) != "answer"
            is_text = not isinstance(value, dict | list) and _has_words(value)
            if is_rival and is_text and not self._same(column, other):
                pairs = {"reference": column} if is_gold and "reference" not in self._present else {}
                readings = {f"'{other}'": pairs | {"answer": other}, f"'{column}'": {"answer": column}}
                texts = self._column.get("retrieved") or self._column.get("context", "")
                if pairs and name_key(texts).startswith("context") and texts not in self._mapped.values():
                    # Haystack's tutorial puts gold text there, and others the retrieved text.
                    readings = {
                        f"'{other}', and '{texts}' is gold": readings[f"'{other}'"] | {"passages": texts}
                    } | readings
                yield self._doubt(
                    f"'{other}' and '{column}' could each be what the pipeline answered.", readings
                )

    def lone_answer(self) -> AmbiguityError | None:
        """Notices an `answer` that may be the reference: there is no other, and no sign of a pipeline."""
        column, context = self._column.get("answer", ""), self._column.get("context")
        signs = {*RECORDED_FIELDS, *_LOG_COLUMNS, "reference", "facts", "keywords"} - {"answer", "context"}
        if name_key(column) != "answer" or "answer" in self._mapped:
            return None
        if signs & {*self._present, *map(name_key, self._unused)} or self._is_answered_twice(column):
            return None
        gold, trace = {"reference": column}, {"answer": column}
        problem = f"'{column}' could be the right answer or what the pipeline answered"
        if context:
            if "context" in self._mapped or not isinstance(self._examples[context], str):
                return None
            gold, trace = gold | {"passages": context}, trace | {"context": context}
            problem += f", and '{context}' the gold text or what the pipeline was given"
        return self._doubt(f"{problem}.", {"a golden set": gold, "a pipeline's trace": trace})

    @property
    def seems_hand_made(self) -> bool:
        return any(
            _GOLDEN_SET_COLUMNS.fullmatch(name_key(column)[:_LONGEST_NAME]) for column in self._unused
        ) or any(field in self._present for field in GOLD_FIELDS[1:])

    def _is_answered_twice(self, column: str) -> bool:
        """Whether a question has two different answers, which happens only in a log."""
        asked = self._column.get("question", "")
        pairs = {(str(row.values.get(asked)), str(row.values.get(column))) for row in self._head}
        return bool(asked) and not self.seems_hand_made and len(pairs) > len(dict(pairs))

    def _first(self, column: str) -> Any:
        return next((value for row in self._head if (value := row.values.get(column)) is not None), None)

    def _same(self, column: str, other: str) -> bool:
        return all(str(row.values.get(column)) == str(row.values.get(other)) for row in self._head)

    def _doubt(self, problem: str, readings: dict[str, dict[str, str]]) -> AmbiguityError:
        return AmbiguityError(self._name, problem, readings)


def _has_words(value: Any) -> bool:
    """Whether the value is text. A column of numbers or flags is a score or a count, whatever its name."""
    is_mark = re.fullmatch(r"[\d.,\s-]*|true|false|yes|no", str(value)[:100], re.IGNORECASE)
    return value not in ([], {}) and not is_mark
