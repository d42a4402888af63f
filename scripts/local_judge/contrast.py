"""Minimal-change examples for fitting: the scenarios beside this file, and edits of supported sentences."""

import random
import re
from pathlib import Path

SCENARIOS, ASSISTANTS = (Path(__file__).with_name(name) for name in ("scenarios.txt", "assistants.txt"))
_MARKED = re.compile(r"<([^<>]*)>")
_OPPOSITES = """
increase:decrease increased:decreased increases:decreases more:less most:least higher:lower high:low
before:after larger:smaller large:small first:last best:worst positive:negative good:bad hot:cold
longer:shorter long:short open:closed won:lost always:never improve:worsen reduce:raise reducing:raising
prevent:cause add:remove with:without above:below inside:outside start:stop early:late same:different
praised:criticized approved:rejected guilty:innocent safe:dangerous common:rare left:right top:bottom
"""
_OPPOSITE = {
    word: other for pair in _OPPOSITES.split() for word, other in (pair.split(":"), pair.split(":")[::-1])
}
_OTHER_UNIT = {
    "minutes": "hours",
    "hours": "days",
    "days": "weeks",
    "weeks": "months",
    "months": "years",
    "years": "months",
    "million": "billion",
    "seconds": "minutes",
    "pounds": "ounces",
    "inches": "feet",
}


def scenarios(path=SCENARIOS):
    """Each scenario as a dict: its question, context, references, decoy chunk and answers by their sign."""
    text = path.read_text("utf-8")
    for number, block in enumerate(text.split("\n\n")[1:]):
        lines = [(line[0], line[2:].replace("\\n", "\n")) for line in block.strip().splitlines()]
        fields = dict(reversed(lines))
        yield {
            "group": f"{path.stem}-{number}",
            "question": fields["Q"],
            "context": [value for key, value in lines if key == "C"],
            "decoy": fields.get("N", ""),
            "references": fields["R"].split(" | "),
            "answers": [(key, *_unmarked(value)) for key, value in lines if key in "+-~?"],
        }


def faithfulness_rows(path=SCENARIOS):
    """Every answer against its own context, among other chunks."""
    everything = list(scenarios(path))
    for number, scenario in enumerate(everything):
        context = [scenario["decoy"], *scenario["context"], *everything[number - 1]["context"]]
        for sign, answer, spans in scenario["answers"]:
            yield _row(scenario, answer=answer, context=context, label=sign in "+?", unsupported_spans=spans)


def correctness_rows(path=SCENARIOS):
    for scenario in scenarios(path):
        for reference in scenario["references"]:
            for sign, answer, _ in scenario["answers"]:
                yield _row(scenario, answer=answer, reference=[reference], label=sign in "+~")


def wrong_kinds(scenario):
    """Short answers that cannot be what the question asks for."""
    if scenario["question"].startswith(("How m", "How l", "When")):
        return ["Paris", "Yes."]
    return ["42", "No."] if scenario["question"].startswith(("Who", "Where")) else []


def edited_rows(row, sentence, rng: random.Random):
    """A sentence that people found supported, with one change that makes it unsupported."""
    edits = [
        *(
            (found.span(), str(int(found[0]) + rng.choice((2, 3, 7, 10))))
            for found in re.finditer(r"(?<=[ $])\d+(?![\d,.:/-])", sentence)
        ),
        *(
            (found.span(1), _OTHER_UNIT[found[1]])
            for found in re.finditer(rf"\d ({'|'.join(_OTHER_UNIT)})\b", sentence)
        ),
        *(
            (found.span(), found[1] if found[2] else f"{found[1]} not")
            for found in re.finditer(r"\b(is|are|was|were|should|will|must)( not)?\b", sentence)
        ),
        *(
            (found.span(), _OPPOSITE[found[0]])
            for found in re.finditer(rf"(?<= )(?:{'|'.join(_OPPOSITE)})(?=[ ,.])", sentence)
        ),
    ]
    if edits:
        (start, end), replacement = rng.choice(edits)
        answer = sentence[:start] + replacement + sentence[end:]
        yield row | {"answer": answer, "label": 0, "unsupported_spans": [(start, start + len(replacement))]}


def _row(scenario, label, **fields):
    return {"group": scenario["group"], "question": scenario["question"], "label": int(label), **fields}


def _unmarked(marked):
    spans = [
        (found.start() - 2 * number, found.end() - 2 * number - 2)
        for number, found in enumerate(_MARKED.finditer(marked))
    ]
    return _MARKED.sub(r"\1", marked), spans
