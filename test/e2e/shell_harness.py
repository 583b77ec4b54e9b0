"""Runs lines of bash as a user would, with Ramify's compatible commands first on PATH."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from textwrap import dedent

from harness import Output
from lab.machines import Machine
from lab.programs import RAMIFY
from queue_harness import finish

COMPAT = RAMIFY.parents[1] / "compat"


@dataclass
class Shell:
    machine: Machine
    cwd: Path
    variables: Mapping[str, str] = field(default_factory=dict)

    def start(self, line: str) -> "Popen[bytes]":
        path = f"{COMPAT}:{RAMIFY.parent}:{self.machine.environment['PATH']}"
        return self.machine.start(["bash", "-o", "pipefail", "-c", dedent(line)], cwd=self.cwd,
                                  env={"PATH": path, "LC_ALL": "C", **self.variables},
                                  stdin=DEVNULL, stdout=PIPE, stderr=PIPE)

    def run(self, line: str, status: int = 0) -> Output:
        return finish(self.start(line), status)

    def text(self, line: str, status: int = 0) -> str:
        return self.run(line, status).stdout.decode()

    def write(self, name: str, text: str) -> None:
        (self.cwd / name).write_text(dedent(text), newline="")
        (self.cwd / name).chmod(0o755)
