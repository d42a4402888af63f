"""How often an answer is read rightly before any judge, on model-written wordings.

    python benchmarks/answer_reading.py [--misses tune]

The lines of each kind in answer_wordings.txt alternate between two halves. Rules are tuned on the first
half only, and figures are reported on the second.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

from ragstage.text.citations import find_citations
from ragstage.text.reading import read_answer
from ragstage.text.refusals import is_refusal

FACT = "The late fee is 10%."
IS_READ_RIGHTLY: dict[str, Callable[[str], bool]] = {
    "wrapped": lambda text: read_answer(text.replace("FACT", FACT)).text == FACT,
    "courtesy": lambda text: read_answer(f"{FACT} {text}").text == read_answer(f"{text} {FACT}").text == FACT,
    # A courtesy that opens the sentence may go.
    "assertion": lambda text: read_answer(f"{FACT} {text}").text.endswith(text.split(", ", 1)[-1]),
    "english refusal": is_refusal,
    "other refusal": is_refusal,
    "answer": lambda text: not is_refusal(text),
    "cited": lambda text: read_answer(text).text == FACT,
    "not cited": lambda text: all(mark.kind == "words" for mark in find_citations(text).marks),
}


def wordings() -> dict[str, list[str]]:
    sections = Path(__file__).with_name("answer_wordings.txt").read_text(encoding="utf-8").split("== ")[1:]
    return {
        kind: [line.replace("⏎", "\n") for line in lines if line]
        for kind, *lines in map(str.splitlines, sections)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--misses", choices=("tune", "report"), help="also list the misses in this half")
    misses = parser.parse_args().misses
    for kind, texts in wordings().items():
        for half, part in (("tune", texts[::2]), ("report", texts[1::2])):
            wrong = [text for text in part if not IS_READ_RIGHTLY[kind](text)]
            print(f"{kind:16} {half:7} {len(part) - len(wrong)} of {len(part)}")
            for text in wrong if half == misses else ():
                print(f"    {text!r}")


if __name__ == "__main__":
    main()
