"""In CI a skipped test fails, unless it needs hardware or a kernel that CI cannot install."""

import os
import signal

import pytest

from lab import Unsupported


def pytest_configure():
    """Under nohup or '&' these signals are ignored, and every child would inherit that."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # Exec resets a handler to the default.


def refuse_skip(report):
    if not os.environ.get("RAMIFY_CI") or not report.skipped or hasattr(report, "wasxfail"):
        return
    _, _, reason = report.longrepr
    if Unsupported.MARK not in reason:
        report.outcome = "failed"
        report.longrepr = f"{reason}\nCI must install what this test needs, and run it."


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    refuse_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report():
    refuse_skip((yield).get_result())
