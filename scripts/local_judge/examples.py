"""The labelled examples that the heads are fitted on, as features. Only fit/ data and our own go in."""

import hashlib
import random
from dataclasses import dataclass

import contrast
import numpy as np
from readings import each, grouped_sample, load

from ragstage.judges.local import completeness, matching, relevance, support
from ragstage.judges.local.judge import without_models
from ragstage.judges.local.lookups import look_up, lookups_of, read_all
from ragstage.judges.local.passages import Context
from ragstage.judges.local.probes import Words, own_words
from ragstage.judges.local.statements import polarity, statements_of
from ragstage.records.judgement import Sample
from ragstage.run.answers import as_read
from ragstage.text.numbers import respell
from ragstage.text.reading import read_answer
from ragstage.text.terms import terms, words

FOLDS = 5
# More rows of the larger sets did no better on a set that was left out.
CLAIM_ROWS = {
    "ragtruth_qa": 265,
    "ragtruth_summary": 126,
    "wice": 160,
    "q2": 400,
    "expertqa": 300,
    "ragtruth_tables": 100,
}


@dataclass
class Example:
    source: str
    row: dict
    label: int | None
    """None for a claim in an unfaithful answer whose fault was not located."""
    features: dict
    words: Words | None = None
    faults: np.ndarray | None = None
    """For each word, whether it was marked as unsupported."""

    @property
    def fold(self):
        return hashlib.sha256(f"0 {self.row['group']}".encode()).digest()[0] % FOLDS


def sample_of(criterion, row):
    reference = row.get("reference", ())
    return as_read(
        criterion,
        Sample(
            question=row.get("question", ""),
            answer=row.get("answer", ""),
            context=tuple(row.get("context", ())),
            reference=(reference,) if isinstance(reference, str) else tuple(reference),
        ),
    )


def claim_examples(folder, models):
    sources = {
        name: grouped_sample(load(folder, f"faithfulness/fit/{name}"), size)
        for name, size in CLAIM_ROWS.items()
    }
    sources |= {
        path.stem: list(contrast.faithfulness_rows(path)) for path in (*contrast.ANSWERS, contrast.SCENARIOS)
    }
    rows = [(source, row) for source, members in sources.items() for row in members]
    return [one for found in each(lambda both: claims_of(*both, models), rows, "Claims") for one in found]


def claims_of(source, row, models):
    context, question = Context(row["context"]), row.get("question", "")
    if not context.passages:
        return []
    read = read_answer(row["answer"], question)
    by_statement = lookups_of(statements_of(read.text, question), context, respell(question))
    lookups = [one for pieces in by_statement for one in pieces]
    spans = row.get("unsupported_spans")
    told = set(terms(respell(f"{question} {read.text}")))
    examples = []
    for lookup, reading in zip(lookups, read_all(lookups, models), strict=True):
        features = support.claim_features(lookup, reading, context, respell(question), told)
        own = own_words(lookup, reading)
        example = Example(source, row, row["label"] or (0 if len(lookups) == 1 else None), features, own)
        if spans or row["label"]:
            start, end = read.original_span(*lookup.statement.source[1:]) or (0, 0)
            marked = " ".join(row["answer"][max(low, start) : min(high, end)] for low, high in spans or ())
            at_fault = set(words(respell(marked)))
            example.label = int(not marked.strip(" .,\n"))
            example.faults = np.array([not at_fault.isdisjoint(words(word)) for word in own.text])
        examples.append(example)
    return examples


def match_examples(folder, models):
    natural = load(folder, "correctness/fit/evouna_nq")
    groups = set(random.Random(0).sample(sorted({row["group"] for row in natural}), 1000))
    rows = [("evouna_nq", row) for row in natural if row["group"] in groups]
    rows += [("sentences", row) for row in _with_sentence_references(natural)[:1000]]
    rows += [("scenarios", row) for row in contrast.correctness_rows()]

    def example(both):
        source, row = both
        answer, *references = map(matching.plain_text, [row["answer"], *row["reference"]])
        is_yes_or_no = polarity(answer) is not None and polarity(references[0]) is not None
        if without_models("correctness", sample_of("correctness", row)) or is_yes_or_no:
            return None
        return Example(
            source, row, row["label"], matching.match_features(row["question"], answer, references, models)
        )

    return list(filter(None, each(example, rows, "Matches")))


def _with_sentence_references(rows):
    """Test sets often give a whole sentence as the reference. One system's right answer serves as that."""
    sentences = {
        row["group"]: row["answer"]
        for row in rows
        if row["label"]
        and len(row["reference"]) == 1
        and row["reference"][0] in row["answer"]
        and 6 < len(row["answer"].split()) < 25
        and len(statements_of(row["answer"])) == 1
    }
    return [row | {"reference": [sentences[row["group"]]]} for row in rows if row["group"] in sentences]


def point_examples(models, heads):
    """The weighty points of complete answers, and of each incomplete answer the point that it gives least."""
    rows = [
        (sign, one | {"answer": answer})
        for path in contrast.ANSWERS
        for one in contrast.scenarios(path)
        for sign in "+?"
        for answer in [text for mark, text, _ in one["answers"] if mark == sign][:1]
    ]

    def examples(both):
        sign, row = both
        question, points = row["question"], completeness.points_of(row["references"][0])
        context = Context([read_answer(row["answer"], question).text])
        lookups = [
            look_up(point, context)
            for point, weight in zip(points, completeness.weights_of(points, question), strict=True)
            if weight >= 0.7
        ]
        found = [
            completeness.point_features(lookup, reading, context, question, heads)
            for lookup, reading in zip(lookups, read_all(lookups, models), strict=True)
        ]
        if sign == "?":
            found = sorted(found, key=lambda one: one["words_found"] + one["entailed"])[: len(found) > 1]
        return [Example(sign, row, int(sign == "+"), features) for features in found]

    return [one for found in each(examples, rows, "Points") for one in found]


def relevance_examples(folder, models):
    """Answers beside their own question, right or wrong, and beside another's."""
    rng = random.Random(0)
    scenarios = list(contrast.scenarios())
    sources = {
        "evouna_nq": rng.sample(load(folder, "correctness/fit/evouna_nq"), 500),
        "ragtruth_qa": rng.sample(load(folder, "faithfulness/fit/ragtruth_qa"), 100),
        "scenarios": [
            one | {"answer": text} for one in scenarios for sign, text, _ in one["answers"] if sign != "?"
        ],
    }
    rows = [("decoys", one | {"answer": one["question"].rstrip("?")}, 0) for one in scenarios[::2]]
    for source, members in sources.items():
        for row in members:
            # A name or a number could answer many questions, so only a sentence is surely off topic.
            others = [
                one for one in members if one["group"] != row["group"] and len(one["answer"].split()) > 3
            ]
            rows += [(source, row, 1), (source, row | {"answer": rng.choice(others)["answer"]}, 0)]
    rows += [("decoys", one | {"answer": text}, 0) for one in scenarios for text in contrast.wrong_kinds(one)]

    def example(three):
        source, row, label = three
        if without_models("answer_relevance", sample_of("answer_relevance", row)):
            return None
        return Example(source, row, label, relevance.answer_features(row["question"], row["answer"], models))

    return list(filter(None, each(example, rows, "Answers")))


def chunk_examples(models):
    """Each scenario's chunk that answers (grade 2), one that is only on its topic (1), and another's (0)."""
    scenarios = list(contrast.scenarios())
    found = []
    for one, other in zip(scenarios, [*scenarios[1:], scenarios[0]], strict=True):
        chunks = [other["context"][0], one["decoy"], one["context"][0]]
        graded = enumerate(relevance.chunk_features(one["question"], chunks, models))
        found += [Example("scenarios", one, grade, features) for grade, features in graded]
    return found
