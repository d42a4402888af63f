"""Normalizes text, so that two copies match despite differences in case, punctuation and spacing."""

import re
import unicodedata

_STYLES = {
    **dict.fromkeys('‘’‚‛′‹›“”„‟″«»「」『』｢｣〝〞〟＂＇ʼ"`´', "'"),
    **dict.fromkeys("‐‑‒–—―−﹣⸺⸻─\u05be\u058a", "-"),
    **dict.fromkeys("\u00ad\u200b\u200c\u200d\u2060\ufeff", ""),
    # Marks of writing direction.
    **dict.fromkeys("\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069", ""),
    **dict.fromkeys("。｡", "."),
    # Letters that Unicode's own rules leave apart from their other case, or their plain spelling.
    **dict.fromkeys("İı", "i"),
    **dict.fromkeys("Œœ", "oe"),
    **dict.fromkeys("Ææ", "ae"),
}
# A dash before a digit is a sign or a range. Any other may be a line-end hyphen, so none of them counts.
_WORD_DASH = re.compile(r"-(?!\s*\d)")
_ASCII_SPACE = b" \t\n\r\x0b\x0c\x1c\x1d\x1e\x1f"


def fold(text: str) -> str:
    """Removes case, ligatures, hyphens, and the style of quotes and dashes. White space stays."""
    if text.isascii():
        text = text.lower().replace('"', "'").replace("`", "'")
    else:
        for styled, plain in _STYLES.items():
            if styled in text:
                text = text.replace(styled, plain)
        text = unicodedata.normalize("NFKC", text).casefold()
        text = unicodedata.normalize("NFC", text).replace("i\u0307", "i")  # casefold takes some letters apart
    return _WORD_DASH.sub(" ", text)


def squeeze(text: str) -> str:
    """Folds text and removes all white space, which also suits scripts that use none."""
    folded = fold(text)
    if folded.isascii():  # several times faster than splitting, on the hottest path of a run
        return folded.encode().translate(None, _ASCII_SPACE).decode()
    return "".join(folded.split())
