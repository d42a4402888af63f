"""Finding the package's regular expressions, and texts on which their time grows faster than the text."""

import ast
import importlib
import re
import signal
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from re import _parser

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


def pumps(pattern):
    """Pairs of a text that leads up to a repeat of the pattern, and a text to repeat there."""
    found = set()

    def fitting(item):
        compiled = re._compiler.compile(_parser.SubPattern(parsed.state, [item]), pattern.flags & re.DOTALL)
        own = (
            [chr(v if op.name == "LITERAL" else v[0]) for op, v in item[1] if op.name in ("LITERAL", "RANGE")]
            if item[0].name == "IN"
            else []
        )
        return [c for c in dict.fromkeys([*_CHARACTERS, *own[:3]]) if compiled.match(c)] or [""]

    def examples(items, before):
        """Texts that these items match: the first is the shortest."""
        text, others = "", []
        for item in items:
            kind, value = item[0].name, item[1]
            here = [""]
            if kind == "LITERAL":
                here = [chr(value)]
            elif kind in ("IN", "ANY", "NOT_LITERAL"):
                here = fitting(item)
            elif kind == "BRANCH":
                here = [one for branch in value[1] for one in examples(branch, before + text)[:3]]
            elif kind in ("SUBPATTERN", "ATOMIC_GROUP"):
                here = examples(value[-1] if kind == "SUBPATTERN" else value, before + text)
            elif kind.startswith("ASSERT"):
                inner = examples(value[1], before + text)
                here = inner if kind == "ASSERT" and value[0] < 0 else here
            elif kind.endswith("REPEAT"):
                least, most, body = value
                inner = examples(body, before + text)
                if most > _SMALL:
                    lead = before + text
                    found.update((lead, one) for one in inner[:6] if one)
                    found.update(("", lead + one) for one in inner[:3] if lead)
                    found.update(
                        (lead, one + other) for one in inner[:2] for other in inner[:3] if one != other
                    )
                    found.update([("", lead)] if lead else [])
                here = [one * least for one in inner] if least else ["", *inner]
            others = [one + here[0] for one in others] + [text + one for one in here[1:]]
            text += here[0]
        return [text, *others]

    source = pattern.pattern
    parsed = _parser.parse(source.decode("latin-1") if isinstance(source, bytes) else source)
    examples(parsed, "")
    return sorted(found)


def slow_text(pattern, methods):
    """A lead and a repeated text on which the pattern is slower than linear, if one is found."""
    anchored = methods <= {"match", "fullmatch"}

    def apply(text):
        text = text.encode("latin-1", "replace") if isinstance(pattern.pattern, bytes) else text
        return [getattr(pattern, method)(text) for method in (methods if anchored else ["findall"])]

    for lead, unit in pumps(pattern):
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
