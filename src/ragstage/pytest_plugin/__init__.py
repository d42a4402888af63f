"""Two assertions for pytest, as functions and as fixtures of the same names.

pytest loads this package in every project that has ragstage installed, so each loads on first use.
"""

from typing import TYPE_CHECKING

import pytest

from ragstage.lazy import lazy_exports

if TYPE_CHECKING:
    from ragstage.pytest_plugin.assertions import assert_gate, assert_sample
else:
    __getattr__ = lazy_exports(__file__)

__all__ = ["assert_gate", "assert_sample"]


@pytest.fixture(name="assert_gate")
def _assert_gate_fixture() -> object:
    """Fails unless a run passes `ragstage.gate`."""
    from ragstage.pytest_plugin.assertions import assert_gate

    return assert_gate


@pytest.fixture(name="assert_sample")
def _assert_sample_fixture() -> object:
    """Fails unless a sample, as `ragstage.score` takes it, passes."""
    from ragstage.pytest_plugin.assertions import assert_sample

    return assert_sample
