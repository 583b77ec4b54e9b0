"""Ramify's cluster and Slurm's, up side by side on the same hosts with the same CPUs."""

import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lab.machines import Lab
from lab.processes import bounded
from lab.programs import RAMIFY

from .launchers import Shape, srun
from .measure import Failed

HOSTS = 8
BATCH_JOBS = 1000
DEADLINE_SECONDS = 1200


@dataclass(frozen=True)
class Queue:
    name: str
    submit: str
    wait: str  # Until the queue is empty.
    run: str


QUEUES = [
    Queue("Ramify", f"{RAMIFY} submit", f"{RAMIFY} wait", f"{RAMIFY} run"),
    Queue("Slurm", "sbatch", 'while [ -n "$(squeue -h -o %i)" ]; do sleep 0.1; done', "srun"),
]


def start(lab: Lab, directory: Path) -> dict[str, str]:
    """Starts both, with their state on one disk. Returns the variables that lead to them."""
    slurm = srun(Shape(HOSTS, HOSTS))
    assert slurm.start_daemons
    (directory / "slurm").mkdir()
    lab.run(["timeout", "-s", "KILL", "60", slurm.start_daemons, directory / "slurm"])
    lab.run([RAMIFY, "up", "--config", slurm.env["SLURM_CONF"], "--state", directory / "ramify"])
    return slurm.env | {"RAMIFY_CLUSTER": str(directory / "ramify")}


def batch(queue: Queue) -> tuple[str, bytes]:
    """A script to time, and what it must print."""
    submit = f"{queue.submit} -o /dev/null --wrap 'echo >>ran' >/dev/null"
    return (f": >ran; for job in $(seq {BATCH_JOBS}); do {submit}; done; {queue.wait}; wc -l <ran",
            b"%d\n" % BATCH_JOBS)


def step(queue: Queue) -> tuple[str, bytes]:
    return f"exec {queue.run} -N {HOSTS} echo", b"\n" * HOSTS


def seconds(lab: Lab, directory: Path, env: dict[str, str], queue: Queue,
            work: Callable[[Queue], tuple[str, bytes]]) -> float:
    script, expected = work(queue)
    with bounded(DEADLINE_SECONDS):
        began = time.perf_counter()
        output, _ = lab.start(["sh", "-ec", script], cwd=directory, env=env,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).communicate()
        elapsed = time.perf_counter() - began
        lab.start(["sh", "-c", queue.wait], cwd=directory, env=env).wait()
    if output != expected:
        raise Failed(f"{queue.name} printed {output[-200:]!r}")
    return elapsed


@dataclass(frozen=True)
class QueueRow:
    name: str
    title: str
    work: Callable[[Queue], tuple[str, bytes]]
    runs: int


QUEUE_ROWS = [
    QueueRow("queue-step", f"a job of one step on {HOSTS} hosts", step, runs=21),
    QueueRow("queue-batch", f"{BATCH_JOBS} batch jobs on {HOSTS} hosts", batch, runs=1),
]
