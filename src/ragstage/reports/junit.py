"""A run, or a gate's checks, as JUnit XML."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ragstage.compare.records import GateResult
from ragstage.records.run import CaseResult, Run
from ragstage.reports.summary import judge_status
from ragstage.reports.terminal_case import verdict_words

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class _Test(NamedTuple):
    name: str
    problem: str | None
    """failure, error or skipped."""
    message: str
    text: str = ""
    seconds: float = 0


def render_junit(run: Run, gate: GateResult | None = None) -> str:
    """With a gate, its checks are the tests: cases that fail within its limits must not fail the build."""
    tests = list(_of_gate(gate) if gate else map(_of_case, run.cases))
    if not gate and run.status != "finished":
        tests.append(_Test("run", "error", f"only {run.total} of {run.planned} cases are done"))
    problems = Counter(test.problem for test in tests)
    counts = {
        "tests": len(tests),
        "failures": problems["failure"],
        "errors": problems["error"],
        "skipped": problems["skipped"],
    }
    attributes = {"name": "ragstage", **{key: str(value) for key, value in counts.items()}}
    root = Element("testsuites", attributes)
    suite = SubElement(root, "testsuite", attributes, timestamp=run.started, time=str(run.seconds or 0))
    properties = SubElement(suite, "properties")
    facts = {"run": run.id, "judge": judge_status(run), **{name: s.mean for name, s in run.metrics.items()}}
    for name, value in facts.items():
        if value is not None:
            SubElement(properties, "property", name=name, value=str(value))
    for test in tests:
        element = SubElement(
            suite,
            "testcase",
            classname="ragstage.gate" if gate else "ragstage",
            name=test.name,
            time=str(test.seconds),
        )
        if test.problem:
            SubElement(element, test.problem, message=test.message).text = test.text
    indent(root)
    return _NOT_XML.sub("\ufffd", tostring(root, "unicode", xml_declaration=True)) + "\n"


def _of_case(case: CaseResult) -> _Test:
    unjudged = "error" if case.basis else "skipped"
    problem = {"fail": "failure", "error": "error", "unjudged": unjudged}.get(case.outcome)
    message = ": ".join(filter(None, (verdict_words(case), case.reason)))
    return _Test(
        case.id,
        problem,
        message,
        f"Question: {case.question}\nAnswer: {case.answer}",
        case.value("latency") or 0,
    )


def _of_gate(gate: GateResult) -> Iterable[_Test]:
    problems = {"fail": "failure", "incomplete": "error", "skipped": "skipped"}
    problems["inconclusive"] = "failure" if gate.status == "inconclusive" and not gate.passed else "skipped"
    return (_Test(c.name, problems.get(c.status), c.reason, ", ".join(c.cases)) for c in gate.checks)
