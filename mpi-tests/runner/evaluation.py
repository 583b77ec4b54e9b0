"""Evaluates a launch by its status and output. check.h describes what the programs print."""

import re
import signal
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Optional


class Outcome(Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    EXCUSED = "excused"  # Failed, as it does under the MPI's own launcher.


class Evaluation(NamedTuple):
    outcome: Outcome
    reason: str = ""


@dataclass(frozen=True)
class Launch:
    command: list[str]
    status: Optional[int]  # None if it ran out of time.
    output: str
    seconds: float

    @property
    def hosts(self) -> list[str]:
        return sorted(set(re.findall(r"rank \d+ of \d+ passed on (\S+)", self.output)))


# Takes a launch that did not time out, and its number of ranks. Returns what is wrong, or None.
Expectation = Callable[[Launch, int], Optional[str]]


def evaluate(launch: Launch, ranks: int, expectation: Expectation) -> Evaluation:
    if failure := re.search(r"check failed: (.+)", launch.output):
        return Evaluation(Outcome.FAILED, failure[1])
    if launch.status is None:
        return Evaluation(Outcome.FAILED, "timed out")
    if launch.status == 0 and (skip := re.search(r"skipped: (.+)", launch.output)):
        return Evaluation(Outcome.SKIPPED, skip[1])
    if problem := expectation(launch, ranks):
        return Evaluation(Outcome.FAILED, problem)
    return Evaluation(Outcome.PASSED)


def all_pass(*spawned_worlds: int) -> Expectation:
    """Every rank reports a pass, and so does every rank of spawned worlds of these sizes."""
    def check(launch: Launch, ranks: int) -> Optional[str]:
        return (_bad_status(launch)
                or _check_ranks(launch, r"(?<!spawned )rank (\d+) of (\d+) passed", "ranks", ranks)
                or _check_ranks(launch, r"spawned rank (\d+) of (\d+) passed", "spawned ranks",
                                *spawned_worlds))
    return check


def all_print_hello(launch: Launch, ranks: int) -> Optional[str]:
    """For hello.c."""
    return _bad_status(launch) or _check_ranks(launch, r"rank (\d+) of (\d+),", "ranks", ranks)


def job_fails(status: Optional[int] = None) -> Expectation:
    """A rank fails on purpose, so the launcher must fail: with `status`, if that is given."""
    def check(launch: Launch, ranks: int) -> Optional[str]:
        if "provoking: " not in launch.output:
            return f"{_describe_exit(launch)} before the failing rank had printed anything"
        if launch.status == 0:
            return "ended with status 0 although a rank failed"
        if status is not None and launch.status != status:
            return f"{_describe_exit(launch)}, not with {status}"
        return None
    return check


def refused(launch: Launch, ranks: int) -> Optional[str]:
    """An impossible request either returns an error or ends the job."""
    return (all_pass() if launch.status == 0 else job_fails())(launch, ranks)


def _describe_exit(launch: Launch) -> str:
    if launch.status is not None and launch.status < 0:
        return f"the launcher died of signal {-launch.status} ({signal.strsignal(-launch.status)})"
    return f"ended with status {launch.status}"


def _bad_status(launch: Launch) -> Optional[str]:
    return _describe_exit(launch) if launch.status != 0 else None


def _check_ranks(launch: Launch, pattern: str, who: str, *worlds: int) -> Optional[str]:
    reported = sorted((int(rank), int(size)) for rank, size in re.findall(pattern, launch.output))
    expected = sorted((rank, size) for size in worlds for rank in range(size))
    if reported == expected:
        return None
    if set(reported) == {(0, 1)} and max(worlds, default=1) > 1:
        return "started as singletons, each rank 0 of 1"
    if len(reported) == len(expected):
        return f"the {who} report the wrong ranks or sizes"
    return f"{len(reported)} {who} reported, not {len(expected)}"
