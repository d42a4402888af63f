"""Made-up recorded traces of any size, for timing."""

import json
import random

LETTERS = {
    "english": "etaoinshrdlucmfwypvbgk",
    "french": "etaoinsrlucmdpvéèà’ç",
    "russian": "оеаинтсрвлкмдпуяыь",
    "chinese": "".join(map(chr, range(0x4E00, 0x5600))),
}


class Prose:
    def __init__(self, script="english"):
        self.draw = random.Random(0)
        self._space, self._stop, longest = ("", "。", 2) if script == "chinese" else (" ", ".", 9)
        self._words = [
            "".join(self.draw.choices(LETTERS[script], k=self.draw.randint(2, longest))) for _ in range(5000)
        ]
        self.sentences = [self.sentence(self.draw.randint(8, 20)) for _ in range(20000)]

    def sentence(self, words):
        return self._space.join(self.draw.choices(self._words, k=words)).capitalize() + self._stop

    def text(self, length):
        return self._space.join(self.draw.choices(self.sentences, k=length // 25))[:length]


def traces(cases, *, script="english", pool=0, chunks=10, length=600, items=1, tags=7, groups=0):
    """Quote labels; a fifth of them are missed, and a tenth are cut across two chunks.

    Every chunk is new, which is the slowest case, unless they are drawn from a `pool` of that size.
    """
    prose = Prose(script)
    draw = prose.draw
    pooled = [prose.text(length) for _ in range(pool)]
    for number in range(cases):
        texts = draw.sample(pooled, chunks) if pool else [prose.text(length) for _ in range(chunks)]
        quotes = [prose.sentence(16) for _ in range(items)]
        for quote in quotes:
            fate, at, half = draw.random(), int(draw.random() ** 2 * (chunks - 1)), len(quote) // 2
            if fate > 0.3:
                texts[at] = f"{texts[at][:200]} {quote} {texts[at][200:]}"[:length]
            elif fate > 0.2:
                texts[at] = f"{texts[at]} {quote[:half]}"[-length:]
                texts[at + 1] = f"{quote[half:]} {texts[at + 1]}"[:length]
        yield {
            "id": f"q{number}",
            "question": prose.sentence(8)[:-1] + "?",
            "reference": quotes[-1],
            "evidence": quotes,
            "tags": [f"tag{number % tags}"],
            "group": f"group{number % groups}" if groups else None,
            "retrieved": [{"id": f"c{number}-{rank}", "text": text} for rank, text in enumerate(texts)],
            "answer": quotes[-1] if fate > 0.35 else draw.choice(prose.sentences),
        }


def documents(megabytes, length=600):
    """A corpus in the words of the traces, and with none of their quotes."""
    prose = Prose()
    return ({"id": f"d{n}", "text": prose.text(length)} for n in range(int(megabytes * 1e6) // length))


def write_rows(path, rows):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
