"""Runs `ramify run` for a test, and checks each step's status and that it leaves nothing."""

import re
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE
from textwrap import dedent
from typing import Any, NamedTuple

from lab.cgroups import ParentCgroups
from lab.machines import Command, Lab, Machine
from lab.processes import Descendants, Process
from lab.programs import RAMIFY
from lab.users import User

WAIT = "exec sleep 1000"


def sh(script: str) -> Command:
    return ["sh", "-c", script]


def python(script: str) -> Command:
    return ["/usr/bin/python3", "-IS", "-c", dedent(script)]


@contextmanager
def taking(at_least: float = 0, at_most: float = float("inf")) -> Iterator[None]:
    """Checks how many seconds the block takes."""
    start = time.monotonic()
    yield
    assert at_least <= time.monotonic() - start <= at_most


class Start(NamedTuple):
    parent: str
    link: str


@dataclass
class Output:
    stdout: bytes
    stderr: str

    @property
    def lines(self) -> list[str]:
        """Standard output, sorted, since ranks print in any order."""
        return sorted(self.stdout.decode().splitlines())

    @property
    def messages(self) -> list[str]:
        """Ramify's own messages on standard error."""
        lines = self.stderr.splitlines()
        return [line.removeprefix("ramify: ") for line in lines if line.startswith("ramify: ")]

    @property
    def message(self) -> str:
        """Ramify's message, of which there must be exactly one."""
        assert len(self.messages) == 1, self.stderr
        return self.messages[0]

    @property
    def starts(self) -> dict[str, Start]:
        """How each host was started and linked, according to -v."""
        found = re.findall(r"^ramify: (\S+): started by (.+), linked by (\w+)$", self.stderr, re.M)
        return {host: Start(parent, link) for host, parent, link in found}


def assert_hello(output: Output, ranks_by_host: list[int]) -> None:
    """Checks what mpi-tests/hello.c printed, in a block layout."""
    local_sizes = [count for count in ranks_by_host for _ in range(count)]
    assert output.lines == sorted(f"rank {rank} of {len(local_sizes)}, {count} on its host"
                                  for rank, count in enumerate(local_sizes))


class Step:
    """A launch under way. Its streams are unbuffered pipes, unless the options say otherwise."""

    def __init__(self, machine: Machine, command: Command, parents: ParentCgroups,
                 **options: Any) -> None:
        self._machine, self._parents = machine, parents
        self._older_files, self._older_cgroups = machine.temporary_files(), parents.state()
        self.processes = Descendants()
        options = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "bufsize": 0, **options}
        self._process = machine.start(command, **options)
        self.stdin, self.stdout = self._process.stdin, self._process.stdout

    @property
    def launcher(self) -> Process:
        return self.processes.named("ramify")[0]

    def tell(self, line: str) -> None:
        assert self.stdin
        self.stdin.write(f"{line}\n".encode())

    def read_message(self) -> str:
        """Waits for Ramify's next message."""
        assert self._process.stderr
        line: str = self._process.stderr.readline().decode()
        assert line.startswith("ramify: ")
        return line.removeprefix("ramify: ").rstrip("\n")

    def read_lines(self, count: int) -> list[str]:
        """Waits for so many lines of output."""
        assert self.stdout
        lines = [self.stdout.readline().decode() for _ in range(count)]
        assert all(lines), f"the output ended early: {self._process.communicate()[1]!r}"
        return [line.rstrip("\n") for line in lines]

    def finish(self, status: int = 0, input: bytes | None = None) -> Output:
        output = self.wait(status, input)
        self.assert_nothing_is_left()
        return output

    def wait(self, status: int = 0, input: bytes | None = None) -> Output:
        stdout, stderr = self._process.communicate(input)
        output = Output(stdout or b"", stderr.decode(errors="replace"))
        assert self._process.returncode == status, output.stderr
        return output

    def assert_nothing_is_left(self) -> None:
        assert [process for process in self.processes if not process.ends_within(5)] == []
        assert self._machine.temporary_files() == self._older_files
        assert self._parents.state() == self._older_cgroups


@dataclass
class Ramify:
    """`ramify run` on a machine, from a directory."""

    machine: Machine
    cwd: Path
    executable: Path = RAMIFY
    user: User = User.current()
    cgroups: ParentCgroups = ParentCgroups()

    def hosts(self, count: int) -> str:
        """The option for so many hosts, of the kind that this machine has."""
        if isinstance(self.machine, Lab):
            return f"-H n[1-{count}]"
        return f"--virtual-hosts {count}"

    def host(self, number: int) -> str:
        return f"n{number}" if isinstance(self.machine, Lab) else f"v{number}"

    def start(self, options: str, program: Command, under: Command = (),
              **popen: Any) -> Step:
        """`under` is a command such as `taskset -c 0` that sets the caller's state."""
        command = [*self.cgroups.enter(), *self.user.become(), *under,
                   self.executable, "run", *shlex.split(options), *program]
        return Step(self.machine, command, self.cgroups, cwd=self.cwd, **popen)

    def run(self, options: str, program: Command, status: int = 0, input: bytes | None = None,
            **more: Any) -> Output:
        return self.start(options, program, **more).finish(status, input)
