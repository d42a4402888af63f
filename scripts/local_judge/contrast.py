"""The examples that were written for this project, in the text files beside this one."""

import re
from pathlib import Path

SCENARIOS = Path(__file__).with_name("scenarios.txt")
ANSWERS = sorted(Path(__file__).with_name("answers").glob("*.txt"))
_MARKED = re.compile(r"<([^<>]*)>")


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


def _row(scenario, label, **fields):
    return {"group": scenario["group"], "question": scenario["question"], "label": int(label), **fields}


def _unmarked(marked):
    spans = [
        (found.start() - 2 * number, found.end() - 2 * number - 2)
        for number, found in enumerate(_MARKED.finditer(marked))
    ]
    return _MARKED.sub(r"\1", marked), spans
