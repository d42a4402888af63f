"""The source is easy to search: a class name means one thing, and a feature offers what it lists."""

import ast
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import pytest

import ragstage

SOURCE = Path(ragstage.__file__).parent
OFFERING = [path.parent.name for path in SOURCE.glob("*/__init__.py") if "lazy_exports" in path.read_text()]


def test_no_class_name_has_two_meanings():
    files = defaultdict(list)
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                files[node.name.lstrip("_")].append(str(path.relative_to(SOURCE)))
    assert len(files) > 100
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}


@pytest.mark.parametrize("name", OFFERING)
def test_a_feature_offers_each_name_that_it_lists(name):
    package = import_module(f"ragstage.{name}")
    offered = [getattr(package, listed) for listed in package.__all__]
    assert offered and not any(isinstance(one, type(ast)) for one in offered)  # no module hides a name
    assert not hasattr(package, "no_such_name")
