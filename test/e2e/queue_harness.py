"""Brings a cluster up for a test, and checks that going down leaves nothing."""

import json
import os
import shlex
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

from harness import Output, Ramify
from lab.machines import Lab
from lab.processes import Descendants, Process, wait_until

CLUSTERS = Path(__file__).resolve().parents[1] / "sched/clusters"

SMALL = """\
NodeName=n1 CPUs=4 RealMemory=1000 Features=fast,gpu Gres=gpu:2
NodeName=n2 CPUs=4 RealMemory=1000 Features=fast
NodeName=n3 CPUs=4 RealMemory=1000
"""


def until_opened(gate: str = "gate") -> str:
    """A script that says it has begun, and then waits for `Queue.open`."""
    return f"touch began-$RAMIFY_JOB; until [ -e {gate} ]; do sleep 0.02; done"


class Queue:
    """Ramify's commands, with RAMIFY_CLUSTER set."""

    def __init__(self, ramify: Ramify) -> None:
        self.ramify, self.cwd = ramify, ramify.cwd
        self.state = self.cwd / "state"
        self.processes = Descendants()

    def start(self, line: str, *words: str | Path) -> "Popen[bytes]":
        ramify = self.ramify
        path = f"{ramify.executable.parent}:{ramify.machine.environment['PATH']}"
        return ramify.machine.start(
            [*ramify.cgroups.enter(), *ramify.user.become(), ramify.executable, *shlex.split(line),
             *words], cwd=self.cwd, stdin=PIPE, stdout=PIPE, stderr=PIPE,
            env={"RAMIFY_CLUSTER": str(self.state), "USER": "tester", "PATH": path})

    def do(self, line: str, *words: str | Path, status: int = 0, input: bytes = b"") -> Output:
        return finish(self.start(line, *words), status, input)

    def text(self, line: str) -> str:
        return self.do(line).stdout.decode()

    def json(self, line: str) -> Any:
        return json.loads(self.do(f"{line} --json").stdout)

    def submit(self, options: str, script: str = "true") -> int:
        return int(self.do(f"submit {options} --wrap", script).stdout)

    def occupy(self, options: str, gate: str = "gate") -> int:
        """Submits a job that runs until the gate opens, and waits for it to begin."""
        job = self.submit(options, until_opened(gate))
        self.await_file(f"began-{job}")
        return job

    def open(self, gate: str = "gate") -> None:
        (self.cwd / gate).touch()

    def await_file(self, name: str) -> None:
        wait_until((self.cwd / name).exists)

    def job(self, job: int | str) -> Any:
        return self.json(f"jobs {job}")[0]

    def node(self, name: str) -> Any:
        return next(node for node in self.json("nodes") if node["name"] == name)

    def output(self, job: int | str) -> str:
        return (self.cwd / f"ramify-{job}.out").read_text()

    def log(self, job: int) -> list[str]:
        return [f"{line['subject']} {line['text']}" for line in self.json(f"log {job}")]

    @property
    def controller(self) -> Process:
        return self.processes.named("ramify-control")[-1]

    def kill_controller(self, number: int = signal.SIGKILL) -> None:
        controller = self.controller
        controller.signal(number)
        assert controller.ends_within(10)
        if not isinstance(self.ramify.machine, Lab):
            os.waitpid(controller.pid, 0)  # The test has adopted it.


def finish(process: "Popen[bytes]", status: int = 0, input: bytes = b"") -> Output:
    stdout, stderr = process.communicate(input)
    output = Output(stdout, stderr.decode(errors="replace"))
    assert process.returncode == status, output.stderr
    return output


def next_message(process: "Popen[bytes]") -> str:
    assert process.stderr
    return process.stderr.readline().decode().removeprefix("ramify: ").rstrip("\n")


@contextmanager
def running(ramify: Ramify, config: str = SMALL) -> Iterator[Queue]:
    """A cluster of a lab's hosts, or of virtual ones."""
    files, cgroups = ramify.machine.temporary_files(), ramify.cgroups.state()
    queue = Queue(ramify)
    (ramify.cwd / "nodes.conf").write_text(config)
    queue.do("up --config nodes.conf" + " --virtual-hosts" * (not isinstance(ramify.machine, Lab)))
    yield queue
    queue.do("down")
    assert [process for process in queue.processes if not process.ends_within(5)] == []
    assert (ramify.machine.temporary_files(), ramify.cgroups.state()) == (files, cgroups)
