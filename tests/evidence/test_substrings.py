import random

from ragstage.metrics.substrings import SubstringIndex


def test_it_finds_what_a_scan_finds():
    chance = random.Random(0)
    text = bytes(chance.choices(b"abcdef", k=60_000))
    text += text[:2001] + b"ab" * 500
    index = SubstringIndex(text)
    starts = [0, 1, len(text) - 40, len(text) - 11, *chance.sample(range(2100), 100)]
    for start in starts:
        found = text[start : start + chance.randint(4, 40)]
        for needle in (found, found[:-1] + b"z", b"a" + found):
            places = [at := text.find(needle)]
            while at >= 0:
                places.append(at := text.find(needle, at + 1))
            assert list(index.places(needle)) == places[:-1]


def test_a_text_shorter_than_a_gram():
    assert list(SubstringIndex(b"").places(b"longer than a gram")) == []
    assert list(SubstringIndex(b"abab").places(b"ab")) == [0, 2]
