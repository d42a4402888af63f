"""A run, or a gate's checks, as JUnit XML."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ragstage.records.run import CaseResult, Run
from ragstage.reports.summary import judge_status, verdict_words

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class JUnitTest(NamedTuple):
    name: str
    problem: str | None
    """failure, error or skipped."""
    message: str
    text: str = ""
    seconds: float = 0


def render_junit(run: Run, checks: Sequence[JUnitTest] | None = None) -> str:
    """Renders a test for each case, or else a gate's `checks`, whose limits allow some cases to fail."""
    tests = list(map(_of_case, run.cases) if checks is None else checks)
    if checks is None and run.status != "finished":
        tests.append(JUnitTest("run", "error", f"only {run.total} of {run.planned} cases are done"))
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
            classname="ragstage" if checks is None else "ragstage.gate",
            name=test.name,
            time=str(test.seconds),
        )
        if test.problem:
            SubElement(element, test.problem, message=test.message).text = test.text
    indent(root)
    return _NOT_XML.sub("\ufffd", tostring(root, "unicode", xml_declaration=True)) + "\n"


def _of_case(case: CaseResult) -> JUnitTest:
    unjudged = "error" if case.basis else "skipped"
    problem = {"fail": "failure", "error": "error", "unjudged": unjudged}.get(case.outcome)
    message = ": ".join(filter(None, (verdict_words(case), case.reason)))
    return JUnitTest(
        case.id,
        problem,
        message,
        f"Question: {case.question}\nAnswer: {case.answer}",
        case.value("latency") or 0,
    )
