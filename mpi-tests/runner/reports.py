"""The results as a table, as JSON and as JUnit XML."""

import json
import re
import shlex
from collections import Counter
from dataclasses import dataclass
from typing import Optional
from xml.etree import ElementTree

from .catalogue import TESTS
from .evaluation import Evaluation, Launch, Outcome

EXCUSE = "fails under its own launcher too"
KEPT_OUTPUT = 8000  # Characters, from the end.
SHOWN_LINES = 12
NAME_WIDTH = max(len(test.name) for test in TESTS)
HEADING = f"{'TEST':{NAME_WIDTH}}  RESULT   REFERENCE  HOSTS  SECONDS  NOTE"


@dataclass(frozen=True)
class Attempt:
    evaluation: Evaluation
    launch: Optional[Launch] = None  # None if the program could not be built.


@dataclass(frozen=True)
class Result:
    name: str
    attempt: Attempt
    reference: Optional[Attempt] = None

    @property
    def evaluation(self) -> Evaluation:
        own = self.attempt.evaluation
        if self.reference and own.outcome is self.reference.evaluation.outcome is Outcome.FAILED:
            return Evaluation(Outcome.EXCUSED, f"{EXCUSE}: {own.reason}")
        return own


def row(result: Result) -> str:
    outcome, note = result.evaluation
    launch = result.attempt.launch
    reference = result.reference.evaluation.outcome.value if result.reference else "-"
    hosts = len(launch.hosts) if launch and launch.hosts else "-"
    seconds = f"{launch.seconds:.1f}" if launch else "-"
    word = outcome.name if outcome is Outcome.FAILED else outcome.value
    line = f"{result.name:{NAME_WIDTH}}  {word:7}  {reference:9}  {hosts:>5}  {seconds:>7}  {note}"
    return _printable(line.rstrip())


def summary(results: list[Result]) -> str:
    """Each failure's command and last output, then the counts."""
    lines = []
    for result in results:
        if result.evaluation.outcome is Outcome.FAILED and (launch := result.attempt.launch):
            lines += ["", f"{result.name}: {shlex.join(launch.command)}"]
            lines += [f"  {line}" for line in launch.output.splitlines()[-SHOWN_LINES:]]
    counts = ", ".join(f"{count} {outcome}" for outcome, count in _counts(results).items())
    lines += ["", counts]
    if any(_needs_reference(result) for result in results):
        lines.append("To learn whether the MPI or the launcher is at fault, give the MPI's own "
                     "launcher as --reference.")
    return _printable("\n".join(lines))


def as_json(results: list[Result], settings: dict[str, object]) -> str:
    tests = [_test_fields(result) for result in results]
    report = {"version": 1, **settings, "counts": _counts(results), "tests": tests}
    return json.dumps(report, indent=2) + "\n"


def as_junit(results: list[Result]) -> str:
    counts = _counts(results)
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        suites, "testsuite", name="mpi-tests", tests=str(len(results)), errors="0",
        failures=str(counts["failed"]), skipped=str(counts["skipped"] + counts["excused"]))
    for result in results:
        level, _, name = result.name.partition("/")
        (outcome, reason), launch = result.evaluation, result.attempt.launch
        case = ElementTree.SubElement(suite, "testcase", classname=level, name=name,
                                      time=f"{launch.seconds if launch else 0:.3f}")
        if outcome is not Outcome.PASSED:
            tag = "failure" if outcome is Outcome.FAILED else "skipped"
            ElementTree.SubElement(case, tag, message=_printable(reason))
        if launch:
            output = _printable(launch.output[-KEPT_OUTPUT:])
            ElementTree.SubElement(case, "system-out").text = output
    ElementTree.indent(suites)
    document: bytes = ElementTree.tostring(suites, encoding="us-ascii", xml_declaration=True)
    return document.decode() + "\n"


def _needs_reference(result: Result) -> bool:
    return (result.evaluation.outcome is Outcome.FAILED and result.attempt.launch is not None
            and result.reference is None)


def _counts(results: list[Result]) -> dict[str, int]:
    counts = Counter(result.evaluation.outcome for result in results)
    return {outcome.value: counts[outcome] for outcome in Outcome}


def _test_fields(result: Result) -> dict[str, object]:
    own = result.reference
    return {"name": result.name, **_fields(result.evaluation, result.attempt.launch),
            "reference": _fields(own.evaluation, own.launch) if own else None}


def _fields(evaluation: Evaluation, launch: Optional[Launch]) -> dict[str, object]:
    fields: dict[str, object] = {"result": evaluation.outcome.value, "reason": evaluation.reason}
    if launch:
        fields.update(command=launch.command, status=launch.status, hosts=launch.hosts,
                      seconds=round(launch.seconds, 3), output=launch.output[-KEPT_OUTPUT:])
    return fields


def _printable(text: str) -> str:
    """Replaces control characters. XML cannot hold most of them, and a terminal would obey them."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "\ufffd", text)
