"""How often an answer is read rightly before any judge, on model-written wordings.

    python benchmarks/answer_reading.py

The rules were tuned on answer_wordings.txt. Figures are reported on answer_wordings_unseen.txt, which was
written after them: do not tune on it.
"""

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


def wordings(file: str) -> dict[str, list[str]]:
    sections = Path(__file__).with_name(file).read_text(encoding="utf-8").split("== ")[1:]
    return {
        kind: [line.replace("⏎", "\n") for line in lines if line]
        for kind, *lines in map(str.splitlines, sections)
    }


def main() -> None:
    for file in ("answer_wordings.txt", "answer_wordings_unseen.txt"):
        print(file)
        for kind, texts in wordings(file).items():
            print(f"  {kind:16} {sum(map(IS_READ_RIGHTLY[kind], texts))} of {len(texts)}")


if __name__ == "__main__":
    main()
