"""The controller alone, on virtual hosts: how its costs grow, and how it answers when full."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from lab.machines import Machine
from lab.processes import Process, bounded
from lab.programs import RAMIFY

from . import old_queue
from .measure import Failed

DEADLINE_SECONDS = 3600
FOUR_NODES = "NodeName=n[1-4] CPUs=4\n"
SUBMIT = "sbatch --parsable -o /dev/null"
# It leaves CPUs free, so that the scheduler has to consider each job that waits.
BLOCKER = f"{SUBMIT} -t 600 --wrap 'sleep 36000' >/dev/null"
BLOCKED = f"{SUBMIT} -N 4 --exclusive -t 10 --wrap true"


@dataclass(frozen=True)
class Cluster:
    directory: Path

    def run(self, script: str) -> str:
        path = f"{RAMIFY.parents[1] / 'compat'}:{RAMIFY.parent}:{Machine.environment['PATH']}"
        process = Machine().start(
            ["bash", "-ec", script], cwd=self.directory,
            env={"PATH": path, "RAMIFY_CLUSTER": str(self.directory / "state")},
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = process.communicate()
        if process.returncode != 0:
            raise Failed(f"{script!r} exited with {process.returncode}: {errors[-300:]!r}")
        return output.decode()


@contextmanager
def running(config: str, ended_jobs: int = 0) -> Iterator[tuple[Cluster, Process]]:
    """A cluster, and its controller."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name, bounded(DEADLINE_SECONDS) as started:
        cluster = Cluster(Path(name))
        (cluster.directory / "nodes.conf").write_text(config)
        if ended_jobs:
            old_queue.write(cluster.directory / "state", ended_jobs)
        cluster.run("ramify up --config nodes.conf --virtual-hosts")
        try:
            yield cluster, started.named("ramify-control")[-1]
        finally:
            cluster.run("ramify down")


def cpu_seconds(process: Process) -> float:
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


@dataclass(frozen=True)
class Load:
    name: str
    item: str
    size: int
    script: str  # With $N set. It fails unless all the work was done.
    config: Callable[[int], str] = lambda size: FOUR_NODES


def steps_at_once(job_options: str, step_options: str) -> str:
    """No step ends until each has begun, or has said that it waits."""
    return f"""
        exec 3>gate; flock 3; touch out
        sbatch -Q -o out --open-mode append {job_options} --wrap 'for i in $(seq $N); do
            srun -N 1 -n 1 {step_options} sh -c "echo begun; exec flock -s gate true" & done; wait'
        until [ $(wc -l <out) -ge $N ]; do sleep 0.1; done
        flock -u 3; ramify wait 1; [ $(grep -c begun out) = $N ]"""


LOADS = [
    Load("load-aftercorr", "pair of tasks of two arrays, joined by aftercorr", 500, f"""
        first=$({SUBMIT} -H -a 1-$N --wrap true)
        second=$({SUBMIT} -a 1-$N -d aftercorr:$first --wrap true)
        scontrol release $first; ramify wait $first $second"""),
    Load("load-afterok", "job of an afterok chain", 300, f"""
        last=$({SUBMIT} -H --wrap true)
        for i in $(seq 2 $N); do last=$({SUBMIT} -d afterok:$last --wrap true); done
        scontrol release 1; ramify wait $last"""),
    Load("load-submissions", "submission behind waiting jobs", 500,
         f"{BLOCKER}; for i in $(seq $N); do {BLOCKED} >/dev/null; done"),
    Load("load-steps-overlap", "step, all at once on one CPU", 80, steps_at_once("", "--overlap")),
    Load("load-steps-wide", "step, all at once in a job with a node for each eight", 80,
         steps_at_once("-n $N", ""), lambda size: f"NodeName=n[1-{-(-size // 8)}] CPUs=8\n"),
    Load("load-steps-waiting", "step, all waiting for four CPUs", 80, steps_at_once("-n 4", "")),
    Load("load-steps-sequence", "step, one after another", 100,
         f"{SUBMIT} -W --wrap 'set -e; for i in $(seq $N); do srun true; done'"),
]


def milliseconds_for_each(load: Load, size: int) -> float:
    with running(load.config(size)) as (cluster, controller):
        before = cpu_seconds(controller)
        cluster.run(f"export N={size}; {load.script}")
        return (cpu_seconds(controller) - before) * 1000 / size


def time_load(load: Load, runs: int | None, scale: float) -> None:
    print(f"{load.name}: the controller's CPU time for each {load.item}", flush=True)
    small = max(round(load.size * scale), 2)
    costs = []
    for size in small, 10 * small:
        costs.append(median(milliseconds_for_each(load, size) for _ in range(runs or 1)))
        print(f"  {f'at {size:,}':<16}{costs[-1]:9.2f} ms", flush=True)
    print(f"  {'ratio':<16}{costs[1] / costs[0]:9.2f}")


def time_full_queue(runs: int | None, scale: float) -> None:
    size, runs = max(round(1_000_000 * scale), old_queue.RARITY), runs or 11
    print(f"queue-million: {size:,} ended jobs and a waiting array of as many tasks, "
          f"median of {runs}", flush=True)
    history, rare = "sacct -X -n -S now-400days", size // old_queue.RARITY
    commands = [("squeue", "squeue -h", 2),
                ("sacct --name", f"{history} --name rare", rare),
                ("sacct --state", f"{history} -E now --state FAILED", rare),
                ("sacct --jobs", f"sacct -X -n -j {size // 2}", 1),
                ("sbatch", BLOCKED, 1)]
    with running(FOUR_NODES, size) as (cluster, controller):
        cluster.run(f"{BLOCKER}; {BLOCKED} -a 1-{size}")
        for name, command, lines in commands:
            times = []
            for _ in range(runs):
                began = time.perf_counter()
                output = cluster.run(f"exec {command}")
                times.append((time.perf_counter() - began) * 1000)
                if len(output.splitlines()) != lines:
                    raise Failed(f"{command} printed {output[-200:]!r}, and not {lines} lines")
            print(f"  {name:<16}{median(times):9.1f} ms  ({min(times):.1f} to {max(times):.1f})")
        print(f"  {'peak memory':<16}{controller.peak_megabytes():9.0f} MB  of the controller, "
              "which has also migrated the file")


ROWS: dict[str, Callable[..., None]] = {
    "queue-million": time_full_queue, **{load.name: partial(time_load, load) for load in LOADS}}
