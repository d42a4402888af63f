"""What an install brings, and what starting the command loads."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Imported only for a user who already works with them.
USERS_OWN = ("pytest", "pandas", "langchain_core", "langgraph", "llama_index", "haystack")


def canonical(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_modules():
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_the_declared_packages_are_those_that_the_source_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    declared = set(map(canonical, [*project["dependencies"], *extras["cluster"], *extras["documents"]]))
    modules = {name.partition(".")[0] for name in imported_modules()} - {"ragstage", *USERS_OWN}
    known = packages_distributions()
    providers = {name: set(map(canonical, known[name])) for name in modules - sys.stdlib_module_names}
    assert [name for name, packages in providers.items() if not packages & declared] == []
    assert declared.difference(*providers.values()) == set()


def test_every_file_of_the_package_goes_into_the_wheel():
    """Hatchling takes all of the package but what git ignores, unless pyproject.toml says otherwise."""
    build = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["hatch"]["build"]
    assert build == {"targets": {"sdist": {"exclude": [".ci"]}}}
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    command = ["git", "ls-files", "--cached", "--others", "--ignored", "--exclude-standard", "src"]
    ignored = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert [name for name in ignored.splitlines() if "__pycache__" not in name] == []


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "ragstage", "--help"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "click" in loaded
    assert not {"msgspec", "numpy", "polars", "pydantic", "starlette", "onnxruntime", "asyncio"}.intersection(
        loaded
    )
