"""JUnit XML, which holds a failure exactly when the command exits 1 and an error when it exits 3."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from llmguard.evals.outcome import Outcome
from llmguard.evals.reports import words
from llmguard.evals.reports.tables import why
from llmguard.text import printable

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(outcome: Outcome) -> str:
    root = Element("testsuites", name="llmguard", time=f"{outcome.run.seconds:.3f}")
    # What is wrong in a run that passed all the same is skipped, like an expected failure in pytest.
    wrong = "failure" if outcome.exit_code == 1 else "skipped"
    _gates(SubElement(root, "testsuite", name="llmguard.gates"), outcome, wrong)
    suite = SubElement(root, "testsuite", name="llmguard.cases")
    for case in outcome.run.cases:
        unmeasured = "error" if outcome.exit_code == 3 else "skipped"
        result = unmeasured if case.error or case.unscored else wrong if case.failures else None
        detail = f"Question: {case.question}\nAnswer: {case.answer}"
        test = _test(suite, case.id, result, "; ".join(why(case)), detail, case.category)
        test.set("time", f"{case.values.get('latency', 0):.3f}")
    for element in (root, *root):
        for attribute, tag in _COUNTS.items():
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _gates(suite: Element, outcome: Outcome, wrong: str) -> None:
    result = {1: "failure", 3: "error"}.get(outcome.exit_code)
    _test(suite, "verdict", result, outcome.verdict, "\n".join(words.reasons(outcome)))
    for gate in outcome.run.gates if outcome.gated else ():
        sentence = words.gate_sentence(gate, outcome.run)
        _test(suite, f"{gate.metric} {gate.bound}", None if gate.passed else wrong, sentence)
    for name, change in outcome.comparison.metrics.items() if outcome.comparison else ():
        if change.verdict:
            unsure = wrong if outcome.require else "skipped"
            result = {"regression": wrong, "inconclusive": unsure}.get(change.verdict)
            _test(suite, f"{name} against the baseline", result, words.change_sentence(name, change))


def _test(
    suite: Element, name: str, result: str | None, message: str, detail: str = "", group: str = ""
) -> Element:
    classname = ".".join(filter(None, (suite.attrib["name"], group)))
    test = SubElement(suite, "testcase", classname=printable(classname), name=printable(name))
    if result:
        SubElement(test, result, message=printable(message)).text = printable(detail)
    return test
