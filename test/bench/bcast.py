"""The time in which one file reaches every host, beside Slurm's sbcast."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from subprocess import DEVNULL, PIPE

from lab.machines import SLURM_ENVIRONMENT, START_SLURM, Command, Lab, open_lab
from lab.processes import bounded
from lab.programs import RAMIFY, installed

from .measure import DEADLINE_SECONDS, SAMPLE_SECONDS, Failed

HOSTS, MEGABYTES, RUNS = 8, 500, 5
TARGET = "/dev/shm/copy"
HOST_LIST = f"n[1-{HOSTS}]"
# The shell takes the time, so that Slurm's allocation is not part of it.
TIMED: Command = ["bash", "-ec", 'echo $EPOCHREALTIME; "$@"; echo $EPOCHREALTIME', "bash"]


def run(lab: Lab, command: Command) -> tuple[float, float]:
    """Returns the seconds, and the peak megabytes of Ramify's launcher if there is one."""
    peak = 0.0
    with bounded(DEADLINE_SECONDS) as processes:
        process = lab.start(command, cwd=Path("/"), env=SLURM_ENVIRONMENT, stdin=DEVNULL,
                            stdout=PIPE)
        while process.poll() is None:
            time.sleep(SAMPLE_SECONDS)
            with suppress(ValueError, IndexError, OSError):  # It has not begun, or has ended.
                peak = max(peak, processes.peak_megabytes("ramify"))
        times = process.communicate()[0].split()
    if process.returncode != 0:
        raise Failed(f"{command} exited with {process.returncode}")
    return float(times[1]) - float(times[0]), peak


def remove_copies(lab: Lab) -> None:
    for host in lab.hosts:
        if lab.path(TARGET, host).stat().st_size != MEGABYTES * 10**6:
            raise Failed(f"{host} has only a part of the file")
        lab.path(TARGET, host).unlink()


def compare(runs: int | None) -> None:
    runs = runs or RUNS
    print(f"bcast: {MEGABYTES} MB of random bytes to /dev/shm on {HOSTS} hosts, median of {runs}",
          flush=True)
    sbcast = installed("/usr/bin/sbcast", "slurm-client")
    with open_lab(HOSTS) as lab, tempfile.NamedTemporaryFile(dir="/var/tmp") as source:
        for _ in range(MEGABYTES):
            source.write(os.urandom(10**6))
        source.flush()
        lab.run(["timeout", "-s", "KILL", "60", START_SLURM])
        sides: dict[str, Command] = {
            "Ramify": [*TIMED, RAMIFY, "bcast", "-H", HOST_LIST],
            "sbcast": ["/usr/bin/salloc", "-Q", f"-N{HOSTS}", *TIMED, sbcast]}
        results: dict[str, list[tuple[float, float]]] = {name: [] for name in sides}
        for _ in range(runs):
            for name, command in sides.items():
                results[name].append(run(lab, [*command, source.name, TARGET]))
                remove_copies(lab)
            lab.await_idle_slurm()
    times = {name: [seconds for seconds, _ in column] for name, column in results.items()}
    for name, column in times.items():
        print(f"  {name:<16}{median(column):9.2f} s  ({min(column):.2f} to {max(column):.2f})")
    print(f"  {'ratio':<16}{median(times['Ramify']) / median(times['sbcast']):9.2f}")
    print(f"  {'the launcher':<16}{max(peak for _, peak in results['Ramify']):9.0f} MB at its peak")
