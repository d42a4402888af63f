"""Copies quotes from Markdown files as markdown-it shows them, and looks for them in the files' source.

    python benchmarks/markup_quotes.py FOLDER...

A quote is 15 words from anywhere in a page, across blocks too. With one word changed, it must not be found.
"""

import html
import random
import re
import sys
from collections import Counter
from pathlib import Path

from markdown_it import MarkdownIt

from ragstage.metrics.evidence import target_of
from ragstage.metrics.quotes import Quote
from ragstage.records.case import Evidence
from ragstage.records.trace import Chunk

FILES, QUOTES, WORDS = 100, 10, 15


def main(folders):
    draw, markdown, counts = random.Random(0), MarkdownIt().enable(["table", "strikethrough"]), Counter()
    paths = sorted(path for folder in folders for path in Path(folder).rglob("*.md"))
    paths = [path for path in paths if 2000 < path.stat().st_size < 30_000]
    for path in draw.sample(paths, min(FILES, len(paths))):
        source = path.read_text("utf-8", "replace")
        shown = html.unescape(re.sub(r"(?s)<!--.*?-->|<[^>]*>", "", markdown.render(source))).split()
        for start in draw.choices(range(len(shown) - WORDS), k=QUOTES) if len(shown) > WORDS else ():
            words = shown[start : start + WORDS]
            quote, changed = " ".join(words), " ".join([*words[:7], "quagga", *words[8:]])
            counts["quotes"] += 1
            counts["in the source as written"] += Quote(quote).appears_in(source)
            for name, text in (("found", quote), ("found with a word changed", changed)):
                counts[name] += bool(target_of(Evidence(text)).locate([Chunk(source)]).holders)
    for name, count in counts.items():
        print(f"{name}: {count:,}")


if __name__ == "__main__":
    main(sys.argv[1:])
