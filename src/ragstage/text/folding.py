"""Reducing text to what matters when two copies of it are compared."""

import re
import unicodedata

_STYLES = {
    **dict.fromkeys('‘’‚‛′‹›“”„‟″«»「」『』"`´', "'"),
    **dict.fromkeys("‐‑‒–—―−﹣", "-"),
    **dict.fromkeys("\u00ad\u200b\u200c\u200d\u2060\ufeff", ""),
    "。": ".",
}
# A dash before a digit is a sign or a range. Any other may be a line-end hyphen, so none of them counts.
_WORD_DASH = re.compile(r"-(?!\s*\d)")
_ASCII_SPACE = b" \t\n\r\x0b\x0c\x1c\x1d\x1e\x1f"


def fold(text: str) -> str:
    """Text without its case, ligatures, hyphens, or quote and dash style. White space stays."""
    if text.isascii():
        text = text.lower().replace('"', "'").replace("`", "'")
    else:
        for styled, plain in _STYLES.items():
            if styled in text:
                text = text.replace(styled, plain)
        text = unicodedata.normalize("NFKC", text).casefold()
    return _WORD_DASH.sub(" ", text)


def squeeze(text: str) -> str:
    """Folded text without any white space, which suits scripts that use none as well."""
    folded = fold(text)
    if folded.isascii():  # several times faster than splitting, on the hottest path of a run
        return folded.encode().translate(None, _ASCII_SPACE).decode()
    return "".join(folded.split())
