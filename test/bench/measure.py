"""One run of one launcher: its time, or its peak memory."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from lab.machines import Command, Lab, Machine
from lab.processes import bounded, lingering

from .launchers import Launcher
from .memory import largest_host_megabytes
from .rows import Work

DEADLINE_SECONDS = 120
SAMPLE_SECONDS = 0.05


class Failed(Exception):
    """A launcher did not do the work."""


@dataclass(frozen=True)
class Peaks:
    """In megabytes."""

    launcher: float  # Its resident size.
    daemon: float  # The resident size of the largest.
    host: float  # All that the launch holds on one host, its ranks included.


def seconds(machine: Machine, launcher: Launcher, work: Work) -> float:
    with bounded(DEADLINE_SECONDS):
        reader = Popen(work.reader, stdin=PIPE, stdout=PIPE)
        start = time.perf_counter()
        status = _start(machine, launcher, work, stdout=reader.stdin).wait()
        elapsed = time.perf_counter() - start
        output, _ = reader.communicate()
    if status != 0 or not work.is_done(output):
        raise Failed(f"{launcher.name} exited with {status}, and printed {output[-200:]!r}")
    return elapsed


def peaks(lab: Lab, launcher: Launcher, work: Work) -> Peaks:
    """The kernel records a process's peak, but a host's has to be sampled."""
    with ThreadPoolExecutor() as threads, bounded(DEADLINE_SECONDS) as processes:
        with lingering() as linger:
            process = _start(lab, launcher, work, stdout=PIPE, prefix=linger)
            assert process.stdout
            is_done, host = threads.submit(any, map(work.is_done, process.stdout)), 0.0
            while not is_done.done():
                time.sleep(SAMPLE_SECONDS)
                host = max(host, largest_host_megabytes(lab, processes))
            if not is_done.result():
                raise Failed(f"{launcher.name} did not finish the work")
            found = Peaks(processes.peak_megabytes(Path(launcher.command[0]).name),
                          processes.peak_megabytes(launcher.daemon), host)
        process.communicate()
    return found


def output(machine: Machine, launcher: Launcher, work: Work) -> str:
    with bounded(DEADLINE_SECONDS):
        process = _start(machine, launcher, work, stdout=PIPE)
        printed, _ = process.communicate()
    if process.returncode != 0 or not work.is_done(printed):
        raise Failed(f"{launcher.name} exited with {process.returncode}: {printed[-200:]!r}")
    return printed.decode()


def _start(machine: Machine, launcher: Launcher, work: Work, stdout: object,
           prefix: Command = ()) -> "Popen[bytes]":
    return machine.start([*launcher.command, *prefix, *work.program], cwd=Path("/"),
                         env=launcher.env | work.env, stdin=DEVNULL, stdout=stdout)
