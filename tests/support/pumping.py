"""Finding the package's regular expressions, and texts on which their time grows faster than the text."""

import ast
import importlib
import random
import re
import signal
import time
from collections import Counter
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from re import _compiler, _parser

import ragstage

PACKAGE = Path(ragstage.__file__).parent
_FUNCTIONS = {"compile", "sub", "subn", "split", "match", "search", "fullmatch", "findall", "finditer"}
_CHARACTERS = " a1A\n.,-_\t\"'([<|*\\#/:@=!é"
_SCRIPT_PATTERN = re.compile(r"[(=,]\s*/((?![*/])(?:[^/\\\n]|\\.)+)/[a-z]*\s*[,.);]")
_SMALL, _LARGE, _GROWTH = 600, 400_000, 8


def patterns():
    """Each pattern as (place, pattern, the methods that it is used by)."""
    sources = {file: file.read_text("utf-8") for file in sorted(PACKAGE.rglob("*.py"))}
    trees = {file: ast.parse(text) for file, text in sources.items() if re.search(r"\bre\.|\.match", text)}
    for file, tree in trees.items():
        calls = [
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.Call)
            and isinstance(node.func, ast.Attribute)
            and node.func.attr in _FUNCTIONS
            and getattr(node.func.value, "id", None) == "re"
        ]
        if not calls:
            continue
        place = file.relative_to(PACKAGE.parent).with_suffix("")
        names = vars(importlib.import_module(".".join(place.parts).removesuffix(".__init__")))
        found = {}
        for call in calls:
            flags = [part for part in (*call.args[1:], *call.keywords) if _is_flag(part)]
            with suppress(NameError):  # made from a loop's variable, and so found among the module's names
                given = [
                    eval(ast.unparse(getattr(f, "value", f) if isinstance(f, ast.keyword) else f), names)
                    for f in flags
                ]
                pattern = re.compile(eval(ast.unparse(call.args[0]), _with_stand_ins(names, call)), *given)
                found[pattern] = (f"line {call.lineno}", {call.func.attr})
        for name, value in names.items():
            for pattern in _held_in(value):
                if name.startswith("_") or any(_assigns(node, name) for node in tree.body):
                    users = [tree] if name.startswith("_") else trees.values()
                    found[pattern] = (name, _methods(name, users))
        yield from ((f"{place} {name}", pattern, methods) for pattern, (name, methods) in found.items())
    for file in sorted([*PACKAGE.rglob("*.js"), *PACKAGE.rglob("*.html")]):
        for source in _SCRIPT_PATTERN.findall(file.read_text("utf-8")):
            yield f"{file.name} /{source}/", re.compile(source), {"search"}


def _with_stand_ins(names, call):
    escaped = [
        n for n in ast.walk(call.args[0]) if isinstance(n, ast.Call) and ast.unparse(n.func) == "re.escape"
    ]
    return {ast.unparse(node.args[0]): "word" for node in escaped} | names


def _is_flag(node):
    return re.fullmatch(r"(?:flags=)?re\.[A-Z]+(?: \| re\.[A-Z]+)*", ast.unparse(node))


def _assigns(node, name):
    return isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name


def _held_in(value, depth=2):
    if isinstance(value, re.Pattern):
        yield value
    elif depth and isinstance(value, tuple | list | dict):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _held_in(member, depth - 1)


@cache
def _references(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute)]


def _methods(name, trees):
    """A pattern that is passed on, or kept in a table, is taken to be searched with."""
    nodes = [node for tree in trees for node in _references(tree)]
    uses = sum(isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Load) for n in nodes)
    called = [n.attr for n in nodes if isinstance(n, ast.Attribute) and getattr(n.value, "id", None) == name]
    return set(called) if called and len(called) == uses else {"search"}


class _Walk:
    """Makes up texts that a pattern matches, each along another path, and notes how to pump its repeats."""

    def __init__(self, pattern):
        source = pattern.pattern
        self.parsed = _parser.parse(source.decode("latin-1") if isinstance(source, bytes) else source)
        self.pumps = set()
        self._chance, self._turns, self._fitting = random.Random(0), Counter(), cache(self._characters)

    def extended(self, text, items):
        for kind, value in items:
            match kind.name:
                case "LITERAL":
                    text += chr(value)
                case "IN" | "ANY" | "NOT_LITERAL":
                    options = self._fitting(kind, tuple(value) if kind.name == "IN" else value)
                    is_common = self._chance.random() < 0.3
                    text += self._chance.choice(options[:3]) if is_common else self._in_turn(options)
                case "BRANCH":
                    text = self.extended(text, self._in_turn(value[1]))
                case "SUBPATTERN":
                    text = self.extended(text, value[-1])
                case "ATOMIC_GROUP":
                    text = self.extended(text, value)
                case "ASSERT" | "ASSERT_NOT":
                    asserted = self.extended(text, value[1])
                    text = asserted if kind.name == "ASSERT" and value[0] < 0 else text
                case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                    least, most, body = value
                    unit = self.extended(text, body)[len(text) :]
                    if unit and most > _SMALL:
                        self.pumps.update([(text, unit), ("", text + unit), ("", text + " ")])
                    text += unit * max(least, self._chance.randrange(2))
        return text

    def _in_turn(self, options):
        turn = self._turns[id(options)]
        self._turns[id(options)] += 1
        return options[turn] if turn < len(options) else self._chance.choice(options)

    def _characters(self, kind, value):
        compiled = _compiler.compile(_parser.SubPattern(self.parsed.state, [(kind, value)]))
        listed = [part for op, part in value if op.name in ("LITERAL", "RANGE")] if kind.name == "IN" else []
        own = [chr(part if isinstance(part, int) else part[0]) for part in listed]
        return list(filter(compiled.match, dict.fromkeys([*_CHARACTERS[:3], *own, *_CHARACTERS]))) or [""]


def pumps(pattern, rounds):
    """Pairs of a text that leads up to a repeat of the pattern, and a text to repeat there."""
    walk = _Walk(pattern)
    for _ in range(rounds):
        walk.extended("", walk.parsed)
    return sorted(walk.pumps)


def slow_text(pattern, methods, rounds):
    """A lead and a repeated text on which the pattern is slower than linear, if one is found."""
    anchored = methods <= {"match", "fullmatch"}

    def apply(text):
        text = text.encode("latin-1", "replace") if isinstance(pattern.pattern, bytes) else text
        return [getattr(pattern, method)(text) for method in (methods if anchored else ["findall"])]

    for lead, unit in pumps(pattern, rounds):
        try:
            with cpu_limit(10):
                if not grows_too_fast(apply, lead, unit, "\0" + "x" * 25 + "\n\0"):
                    continue
        except TimeoutError:
            pass
        return lead, unit
    return None


def grows_too_fast(function, lead, unit, end="", size=_SMALL):
    """Whether one long text takes over 3 times the CPU time of 8 short ones. For a square it is 8 times."""

    def seconds(length, clock, times=1):
        text = lead + unit * (length // len(unit) + 1) + end
        began = clock()
        for _ in range(times):
            function(text)
        return clock() - began

    def least(length):
        return min(seconds(length, time.perf_counter) for _ in range(2))

    # The CPU clock may be coarse, so the fine one first sets aside what is plainly linear.
    if seconds(size, time.perf_counter) < 5e-5 or least(4 * size) < 7 * least(size):
        return False
    while (long := seconds(size * _GROWTH, time.process_time)) < 0.1 and size * _GROWTH < _LARGE:
        size *= 2
    short = seconds(size, time.process_time, _GROWTH)
    return long >= 0.1 and min(long, seconds(size * _GROWTH, time.process_time)) > 3 * short


@contextmanager
def cpu_limit(seconds):
    """Ends a search that would never end by itself."""

    def give_up(*_):
        raise TimeoutError

    before = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
