"""What the end-to-end tests and the benchmark share: machines, programs and processes."""

import os
import unittest

# Where a build with sanitizers writes its reports. Unset for any other build.
SANITIZER_REPORTS = os.environ.get("RAMIFY_SANITIZER_REPORTS")


class Unavailable(unittest.SkipTest):
    """This machine lacks something. The test or benchmark row is skipped, with the reason.

    CI installs all that can be installed, so there the test fails instead.
    """


class Unsupported(Unavailable):
    """No package would help: the hardware, kernel or build lacks it. CI skips the test too."""

    MARK = "unsupported here: "

    def __init__(self, reason: str) -> None:
        super().__init__(self.MARK + reason)


def needs_true_memory_use() -> None:
    if SANITIZER_REPORTS:
        raise Unsupported("a sanitizer's own memory would be measured too")
