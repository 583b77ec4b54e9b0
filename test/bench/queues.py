"""Ramify's cluster beside a peer: Slurm's on the same hosts with the same CPUs, or xargs."""

import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lab.machines import Lab
from lab.processes import bounded
from lab.programs import RAMIFY

from .launchers import FLOOR, Shape, srun
from .measure import Failed

HOSTS = 8
BATCH_JOBS = 1000
ARRAY_TASKS, ARRAY_HOSTS, ARRAY_CPUS = 3000, 2, 2
STEPS = 100
DEADLINE_SECONDS = 1200
COMPAT = RAMIFY.parents[1] / "compat"

RAMIFY_WAIT = f"{RAMIFY} wait"
SLURM_WAIT = 'while [ -n "$(squeue -h -o %i)" ]; do sleep 0.1; done'


@dataclass(frozen=True)
class Side:
    name: str
    script: str  # This is timed.
    after: str  # This waits until the queue is empty, and may print what was done.
    expected: bytes  # What the two must print together.


def start_beside_slurm(lab: Lab, directory: Path) -> dict[str, str]:
    """Starts both, with their state on one disk. Returns the variables that lead to them."""
    slurm = srun(Shape(len(lab.hosts), len(lab.hosts)))
    assert slurm.start_daemons
    (directory / "slurm").mkdir()
    lab.run(["timeout", "-s", "KILL", "60", slurm.start_daemons, directory / "slurm"])
    return slurm.env | _start_ramify(lab, directory, Path(slurm.env["SLURM_CONF"]))


def start_for_array(lab: Lab, directory: Path) -> dict[str, str]:
    config = directory / "nodes.conf"
    config.write_text(f"NodeName=n[1-{len(lab.hosts)}] CPUs={ARRAY_CPUS}\n")
    return _start_ramify(lab, directory, config)


def _start_ramify(lab: Lab, directory: Path, config: Path) -> dict[str, str]:
    lab.run([RAMIFY, "up", "--config", config, "--state", directory / "ramify"])
    return {"RAMIFY_CLUSTER": str(directory / "ramify")}


def one_step(_: int) -> list[Side]:
    return [Side("Ramify", f"exec {RAMIFY} run -N {HOSTS} echo", RAMIFY_WAIT, b"\n" * HOSTS),
            Side("Slurm", f"exec srun -N {HOSTS} echo", SLURM_WAIT, b"\n" * HOSTS)]


def batch(jobs: int) -> list[Side]:
    def side(name: str, submit: str, wait: str) -> Side:
        each = f"{submit} -o /dev/null --wrap 'echo >>ran' >/dev/null"
        return Side(name, f": >ran; for job in $(seq {jobs}); do {each}; done; {wait}",
                    "wc -l <ran", b"%d\n" % jobs)
    return [side("Ramify", f"{RAMIFY} submit", RAMIFY_WAIT), side("Slurm", "sbatch", SLURM_WAIT)]


def array(tasks: int) -> list[Side]:
    submit = f"{COMPAT}/sbatch --wait --parsable -a 1-{tasks} -o /dev/null --wrap true >id"
    completed = f'{COMPAT}/sacct -X -n -o state -j "$(cat id)" | grep -c COMPLETED'
    xargs = f"xargs -P{ARRAY_HOSTS * ARRAY_CPUS} -n1 sh -c"
    return [Side("Ramify", submit, completed, b"%d\n" % tasks),
            Side("xargs", f"yes true | head -n {tasks} | {xargs} >/dev/null", "", b"")]


def steps(count: int) -> list[Side]:
    def side(name: str, path: str, wait: str) -> Side:
        loop = f"for step in $(seq {count}); do {path}srun true; done; echo $step"
        return Side(name, f"exec {path}salloc -Q -N 1 sh -ec '{loop}'", wait,
                    b"%d\n" % count)
    floor = f"for step in $(seq {count}); do {COMPAT}/srun --version >/dev/null; /bin/true; done"
    return [side("Ramify", f"{COMPAT}/", RAMIFY_WAIT), side("Slurm", "", SLURM_WAIT),
            Side(FLOOR, floor, "", b"")]


def seconds(lab: Lab, directory: Path, env: dict[str, str], side: Side) -> float:
    def run(script: str) -> tuple[int, bytes]:
        process = lab.start(["sh", "-ec", script], cwd=directory, env=env,
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        output, _ = process.communicate()
        return process.returncode, output

    with bounded(DEADLINE_SECONDS):
        began = time.perf_counter()
        status, output = run(side.script)
        elapsed = time.perf_counter() - began
        output += run(side.after)[1]
    if status != 0 or output != side.expected:
        raise Failed(f"{side.name} exited with {status}, and printed {output[-200:]!r}")
    return elapsed


@dataclass(frozen=True)
class QueueRow:
    name: str
    title: str  # With {} for the size.
    sides: Callable[[int], list[Side]]  # Given the size.
    size: int
    runs: int
    hosts: int = HOSTS
    start: Callable[[Lab, Path], dict[str, str]] = start_beside_slurm


QUEUE_ROWS = [
    QueueRow("queue-step", f"a job of one step on {HOSTS} hosts", one_step, 1, runs=21),
    QueueRow("queue-batch", f"{{}} batch jobs on {HOSTS} hosts", batch, BATCH_JOBS, runs=1),
    QueueRow("queue-array", f"an array of {{}} `true` on {ARRAY_HOSTS} hosts of {ARRAY_CPUS} CPUs",
             array, ARRAY_TASKS, runs=3, hosts=ARRAY_HOSTS, start=start_for_array),
    QueueRow("queue-steps", "{} steps of `true` in a row, in a job on one host", steps, STEPS,
             runs=3, hosts=1),
]
