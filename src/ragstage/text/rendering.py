"""Markdown and HTML as a reader sees them, with a way back to the offsets of the source.

A chunk or a quote may start or end inside any construct, so marks are dropped one by one where they look
like marks, and not parsed in pairs. What is not sure to be markup stays: `2*3`, `C#`, `a[i]`, `List<T>`.
"""

import html
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_INLINE_TAGS = (
    "a abbr b big cite code del em font i ins kbd mark q s samp small span strike strong sub sup tt u var"
)
_BLOCK_TAGS = (
    "article aside blockquote body br caption center col colgroup dd details div dl dt figcaption figure "
    "footer h[1-6] header hr html img li main nav ol p pre section summary table tbody td tfoot th thead "
    "tr ul"
)
_ATTRIBUTES = r"(?:\s[^<>=]*+=[^<>]*+|\s*+/?)>"
_ADDRESS = r"""\((?:<[^<>\n]*+>|(?:[^\s()\[]|\([^\s()]*+\))*+)(?:\s++(?:"[^"\n]*+"|'[^'\n]*+'))?(?:\)|\Z)"""
_LINE_START = r"""
    ^(?:
        [ ]*+(?:```|~~~)[a-z][\w+-]*+\r?\n(?P<fenced>(?:(?!```|~~~)[\s\S])*+)(?:```|~~~)?  # surely code
      | [ \t]*+(?:```|~~~)[`~]*+[\w{}+-]*+[ \t]*+\r?$
      | \A(?=[^\s()]*?[/.]\w)[^\s()]*+\)                                         # the rest of a cut link
      | [ \t]*+[-=*_|:][-=*_|: \t]{2,}+\r?$                                      # a rule, or an underline
      | [ ]{0,3}\[[^\[\]\n^]++\]:[ ]++\S*?[/.\#]\S*+(?:[ ]++"[^"\n]*+")?\r?$       # a link's definition
      | (?!\A>[ ]?\d)(?:[ \t]*+(?:                                                 # a block's marks
            >(?!=) | [-*+][ \t](?:\[[ x]\])? | \#{1,6}[ \t] | (?P<number>\d{1,3}[.)])[ \t]
        ))++
    )
"""
_HTML = rf"""
    (?P<entity>&\#?\w{{1,30}};)
  | <!--(?:(?!<!--|-->)[\s\S])*+-->
  | </?(?:{_INLINE_TAGS.replace(" ", "|")}){_ATTRIBUTES}
  | (?P<block></?(?:{_BLOCK_TAGS.replace(" ", "|")}){_ATTRIBUTES})
"""
_ANYWHERE = rf"""
    (?=[`\\&<!\[\]*_~|\#•])(?:
        \\(?P<escaped>[!-/:-@\[-`{{-~\n])
      | (?<!`)(?P<ticks>``?)(?!`)(?P<code>(?:[^`\n]|\n(?![ \t]*+\n)|(?!(?P=ticks))`){{1,500}}+)(?P=ticks)
      | <(?P<autolink>(?:https?://|mailto:)[^\s<>]++|[\w.+-]++@[\w.-]++)>
      | {_HTML}
      | (?P<gap>\|(?!\|[ ])(?<![ ]\|\|) | •)
      | !\[(?P<alt>[^\[\]]*+)\](?:{_ADDRESS}|\[[^\[\]]*+\])
      | \[\^[\w-]++\]:?
      | (?P<kept>
            (?<=[a-z0-9_)])(?:\[[^\[\]\n]*+\]){{1,9}}+(?!\()                       # an index
          | \[\d++\](?![(\[])
          | (?<=[a-z0-9])\*(?=[a-z0-9]) | (?<=\d)\*\*(?=\d)
          | (?<=\s)(?:\*++|_++)(?=\s) | (?<=[^\W_])_++(?=[^\W_])
        )
      | \](?:{_ADDRESS}|\[[^\[\]]*+\])?
      | [`\[*_] | ~~ | (?<=[ ])\#++$
    )
"""
_MARKUP = re.compile(f"{_LINE_START}|{_ANYWHERE}", re.VERBOSE | re.MULTILINE | re.IGNORECASE)
_HTML_ALONE = re.compile(_HTML, re.VERBOSE | re.IGNORECASE)
_MARKS = "`\\&<[]*_~|#•>"
_CUT_LINK = re.compile(r"[^\s()]*+\)")
_LINE_MARK = re.compile(r"\n[ \t]*+(?:[-+=]|\d{1,3}[.)][ \t])")
_SOMETIMES_COPIED = ("number", "alt")


class Rendering(NamedTuple):
    text: str
    starts: tuple[int, ...] = (0,)
    """Where each part starts in `text`."""
    sources: tuple[tuple[int, int], ...] = ()
    """The range of the source that each part stands for."""

    def in_source(self, start: int, end: int) -> tuple[int, int]:
        """The range of the source that a range of `text` stands for."""
        if not self.sources or start >= end:
            return start, end
        return self._source_of(start)[0], self._source_of(end - 1)[1]

    def _source_of(self, at: int) -> tuple[int, int]:
        part = bisect_right(self.starts, at) - 1
        start, end = self.sources[part]
        is_verbatim = self.starts[part + 1] - self.starts[part] == end - start
        at += start - self.starts[part]
        return (at, at + 1) if is_verbatim else (start, end)


def renderings(source: str) -> list[Rendering]:
    """The source itself, then as it is shown.

    A copy may have list numbers and images' descriptions or not, and in HTML a `*` is no mark.
    """
    found = {source: Rendering(source)}
    matches = list(_MARKUP.finditer(source)) if _may_have_markup(source) else []
    ways: list[tuple[list[re.Match[str]], tuple[str, ...]]] = [(matches, ())] if matches else []
    if any(match.lastgroup in _SOMETIMES_COPIED for match in matches):
        ways.append((matches, _SOMETIMES_COPIED))
    if "</" in source:
        ways.append((list(_HTML_ALONE.finditer(source)), ()))
    for marks, extras in ways:
        parts = [part for part in _parts(source, marks, extras) if part[0]]
        starts = [0]
        for words, _ in parts:
            starts.append(starts[-1] + len(words))
        text = "".join(words for words, _ in parts)
        if any(map(str.isalnum, text)):
            found.setdefault(text, Rendering(text, tuple(starts), tuple(span for _, span in parts)))
    return list(found.values())


@lru_cache(maxsize=8192)
def readings(source: str) -> tuple[str, ...]:
    """The texts of `renderings`: each way in which someone may copy the source."""
    return tuple(one.text for one in renderings(source)) if _may_have_markup(source) else (source,)


def _may_have_markup(source: str) -> bool:
    return any(map(source.__contains__, _MARKS)) or bool(
        _CUT_LINK.match(source) or _LINE_MARK.search("\n" + source)
    )


def _parts(
    source: str, matches: list[re.Match[str]], extras: tuple[str, ...]
) -> Iterator[tuple[str, tuple[int, int]]]:
    done = 0
    for match in matches:
        yield source[done : match.start()], (done, match.start())
        done, group = match.end(), match.lastgroup
        if group == "entity":
            yield html.unescape(match[0]), match.span()
        elif group in ("gap", "block") or (group in _SOMETIMES_COPIED and group not in extras):
            yield " ", match.span()
        elif group:
            yield match[group], match.span(group)
            yield " " * (group == "number"), (done - 1, done)
    yield source[done:], (done, len(source))
