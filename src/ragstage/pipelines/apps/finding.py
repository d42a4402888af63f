"""Finds the frameworks' objects in a project by reading its source. None of it is run."""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TypeGuard

_FRAMEWORK = re.compile(rb"langchain|langgraph|llama_index|haystack")
_ANSWERS = re.compile(
    r"create_(retrieval_chain|(react_|deep_)?agent)|as_(query|chat)_engine|compile|with_(config|fallbacks)"
    r"|\w{0,40}(QA\w{0,40}|RetrievalChain|QueryEngine|ChatEngine|Agent|AgentExecutor|AgentWorkflow)|(Async)?Pipeline"
    r"|RunnableWithMessageHistory"
)
_SEARCHES = re.compile(r"as_retriever|create_history_aware_retriever|\w{0,40}Retriever")
ASKING_NAMES = ("ask", "ask_question", "answer_question", "get_answer", "get_response", "query", "chat")
"""The usual names of the function or method that answers a question."""
_SKIPPED = {"node_modules", "site-packages", "venv", "env", "build", "dist", "tests", "test", "__pycache__"}
_MOST_FILES, _LARGEST_FILE = 2000, 1_000_000


def apps_in(folder: Path) -> list[str]:
    """Each as FILE.py:NAME from `folder`, the likeliest first."""
    found = [
        (rank, len(path.parts), f"{path.relative_to(folder).as_posix()}:{name}")
        for path in islice(_python_files(folder), _MOST_FILES)
        for rank, name in _ranked_names(path)
    ]
    return [spec for *_, spec in sorted(found, key=lambda one: one[:2])]


def names_in(path: Path) -> list[str]:
    return [name for _, name in sorted(_ranked_names(path), key=lambda one: one[0])]


def _python_files(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in _SKIPPED and not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".py"))


def _ranked_names(path: Path) -> list[tuple[int, str]]:
    """Rank 0 answers, 1 is a part of another or calls one, and 2 only searches. Later names come first."""
    try:
        source = path.read_bytes() if path.is_file() and path.stat().st_size < _LARGEST_FILE else b""
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(source).body if _FRAMEWORK.search(source) else []
    except (OSError, SyntaxError, ValueError, RecursionError):
        return []
    ranks: dict[str, int] = {}
    builders: dict[str, int] = {}
    for statement in statements:
        if _answers(statement):
            ranks[statement.name] = 1
        elif isinstance(statement, ast.ClassDef):
            ranks |= {f"{statement.name}.{method.name}": 0 for method in filter(_answers, statement.body)}
        elif isinstance(statement, ast.FunctionDef) and (rank := _returned_rank(statement)) is not None:
            builders[statement.name] = rank
        elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            if isinstance(target, ast.Name) and (rank := _rank(statement.value, builders)) is not None:
                used = {node.id for node in ast.walk(statement.value) if isinstance(node, ast.Name)}
                ranks |= {name: max(ranks[name], 1) for name in used & ranks.keys()} | {target.id: rank}
    return [(rank, name) for name, rank in reversed(ranks.items())]


def _answers(statement: ast.stmt) -> TypeGuard[ast.FunctionDef | ast.AsyncFunctionDef]:
    is_function = isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef)
    return is_function and getattr(statement, "name", "") in ASKING_NAMES


def _returned_rank(function: ast.FunctionDef) -> int | None:
    """The rank of what a function builds and returns, at once or under a name."""
    named: dict[str, ast.expr] = {}
    for statement in function.body:
        if isinstance(statement, ast.Assign):
            named[ast.unparse(statement.targets[0])] = statement.value
        elif isinstance(statement, ast.Return) and statement.value:
            return _rank(named.get(ast.unparse(statement.value), statement.value), {})
    return None


def _rank(value: ast.expr, builders: dict[str, int]) -> int | None:
    if isinstance(value, ast.BinOp) and isinstance(value.op, ast.BitOr):
        return 0 if re.search(r"(?i)prompt|llm|model|parser|chain", ast.unparse(value)) else None
    if not isinstance(value, ast.Call) or ast.unparse(value.func) == "re.compile":
        return None
    if (called := ast.unparse(value.func)) in builders:
        return builders[called]
    # The method and its class, as in RetrievalQA.from_chain_type(...)
    names = re.findall(r"\w+", ast.unparse(value.func))[-2:]
    names = names if names and names[-1].startswith("from_") else names[-1:]
    return 0 if any(map(_ANSWERS.fullmatch, names)) else 2 if any(map(_SEARCHES.fullmatch, names)) else None
