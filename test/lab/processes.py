"""Finds, measures and kills this process's descendants."""

import ctypes
import fcntl
import os
import re
import select
import signal
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from . import needs_true_memory_use

PR_SET_CHILD_SUBREAPER = 36


def wait_until(condition: Callable[[], bool]) -> None:
    """Polls for a state that the kernel does not announce. The caller must have a deadline."""
    while not condition():
        time.sleep(0.005)


@dataclass(frozen=True)
class Process:
    pid: int
    name: str

    def signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def is_stopped(self) -> bool:
        return "State:\tT" in Path(f"/proc/{self.pid}/status").read_text()

    def peak_megabytes(self) -> float:
        needs_true_memory_use()
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6

    def ends_within(self, seconds: float) -> bool:
        try:
            pidfd = os.pidfd_open(self.pid)
        except ProcessLookupError:
            return True
        with open(pidfd) as ended:
            return bool(select.select([ended], [], [], seconds)[0])


def descendants() -> list[Process]:
    """Every process below this one, parents first."""
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(FileNotFoundError, ProcessLookupError):
            head, _, tail = _read_stat(pid).rpartition(")")
            children[int(tail.split(maxsplit=2)[1])].append((int(pid), head.partition("(")[2]))
    found = children[os.getpid()]
    for parent, _ in found:
        found += children[parent]
    return [Process(*each) for each in found]


def _read_stat(pid: str) -> str:
    """Every test reads them all several times, and Python's file objects would triple the cost."""
    descriptor = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
    try:
        return os.read(descriptor, 4096).decode(errors="replace")
    finally:
        os.close(descriptor)


class Descendants:
    """The processes started from now on. As a subreaper, this process also sees orphans."""

    def __init__(self) -> None:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._older = {process.pid for process in descendants()}

    def __iter__(self) -> Iterator[Process]:
        return (process for process in descendants() if process.pid not in self._older)

    def named(self, name: str) -> list[Process]:
        return [process for process in self if process.name == name]

    def peak_megabytes(self, name: str) -> float:
        """The highest resident size that any running process of this name has reached."""
        return max(process.peak_megabytes() for process in self.named(name))

    def kill(self) -> None:
        """Goes on until it finds no new process, since one may fork before it is killed."""
        killed: set[int] = set()
        while pids := [process.pid for process in self if process.pid not in killed]:
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            for pid in pids:
                with suppress(ChildProcessError):
                    os.waitpid(pid, 0)
            killed.update(pids)


@contextmanager
def bounded(seconds: int) -> Iterator[Descendants]:
    """Interrupts the block with TimeoutError at a deadline, and kills whatever it leaves."""
    def expire(*_: object) -> None:
        raise TimeoutError(f"not done after {seconds} s")

    processes = Descendants()
    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        yield processes
    finally:
        signal.alarm(0)
        processes.kill()


@contextmanager
def hanging(program: Path) -> Iterator[Callable[[], bool]]:
    """Blocks any exec of a file, as a dead file server would. Yields a check for a blocked one."""
    with open(program) as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # Ignored by default, unlike SIGIO.
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK


@contextmanager
def lingering() -> Iterator[list[str]]:
    """A prefix for a rank's command that keeps the rank alive until the block ends.

    Its launcher and daemons stay alive too, so their peak memory can be read.
    """
    with tempfile.TemporaryDirectory() as directory, open(f"{directory}/lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield ["sh", "-c", 'exec <"$0" && "$@" && exec flock --shared 0', lock.name]
