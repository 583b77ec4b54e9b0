"""Cgroups for a test. They are made beneath this process's own, whose settings are left alone."""

import os
import shlex
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from . import Unsupported
from .processes import Process, wait_until
from .users import User

V2 = ""  # A hierarchy is named by its controller, as in /proc/PID/cgroup.


def cgroup_of(pid: int, hierarchy: str) -> Path | None:
    """The directory of a process's cgroup, if that hierarchy is mounted."""
    memberships = (line.split(":", 2) for line in _lines(Path(f"/proc/{pid}/cgroup")))
    paths = [Path(path) for _, names, path in memberships if hierarchy in names.split(",")]
    for mount in _lines(Path("/proc/self/mountinfo")):
        _, _, _, root, point, *_, kind, _, options = mount.split(" ")
        names = {"cgroup2": [V2], "cgroup": options.split(",")}.get(kind, [])
        if hierarchy in names and paths and paths[0].is_relative_to(root):
            return point / paths[0].relative_to(root)
    return None


@dataclass(frozen=True)
class ParentCgroups:
    """The cgroups in which a launcher starts: one of v2, and one in v1's memory hierarchy."""

    v2: Path | None = None
    v1: Path | None = None

    def __iter__(self) -> Iterator[Path]:
        return filter(None, [self.v2, self.v1])

    def enter(self) -> list[str]:
        """A prefix that runs a command in them, or in the leaf of a cluster that is up there."""
        places = [next(cgroup.glob("ramify.leaf"), cgroup) for cgroup in self]
        moves = [f"echo 0 >{shlex.quote(str(place))}/cgroup.procs" for place in places]
        return ["sh", "-ec", "; ".join([*moves, 'exec "$@"']), "-"] if moves else []

    def delegate(self, user: User) -> None:
        """Gives them to the user, as systemd's Delegate=yes does."""
        for cgroup in self:
            for name in [".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads", "tasks"]:
                with suppress(FileNotFoundError):
                    user.give(cgroup / name)

    def v2_offers(self, controller: str) -> bool:
        return bool(self.v2 and controller in (self.v2 / "cgroup.controllers").read_text().split())

    def state(self) -> tuple[list[Path], list[str]]:
        """What a step must leave as it was: the cgroups beneath, and the controllers they get."""
        return (sorted(below for cgroup in self for below in _tree(cgroup)),
                _lines(self.v2 / "cgroup.subtree_control") if self.v2 else [])


@contextmanager
def new_parent_cgroups() -> Iterator[ParentCgroups]:
    """Makes as many of the two cgroups as this machine allows."""
    with ExitStack() as stack:
        yield ParentCgroups(*(stack.enter_context(_new_cgroup(name)) for name in [V2, "memory"]))


@contextmanager
def frozen(process: Process) -> Iterator[None]:
    """Freezes a process so that not even SIGKILL ends it, as a dead file server would."""
    with _new_cgroup("freezer") as cgroup:
        if not cgroup:
            raise Unsupported("cgroup v1's freezer is not writable here")
        state = cgroup / "freezer.state"
        (cgroup / "cgroup.procs").write_text(str(process.pid))
        try:
            state.write_text("FROZEN")
            wait_until(lambda: _lines(state) == ["FROZEN"])
            yield
        finally:
            state.write_text("THAWED")


@contextmanager
def _new_cgroup(hierarchy: str) -> Iterator[Path | None]:
    own = cgroup_of(os.getpid(), hierarchy)
    if not own or not os.access(own, os.W_OK):
        yield None
        return
    cgroup = Path(tempfile.mkdtemp(prefix="lab.", dir=own))
    try:
        cgroup.chmod(0o755)
        yield cgroup
    finally:
        wait_until(lambda: _try_to_remove(cgroup))


def _try_to_remove(top: Path) -> bool:
    for cgroup in _tree(top):
        with suppress(OSError):
            # A process of another PID namespace is listed as 0.
            for pid in filter(None, map(int, _lines(cgroup / "cgroup.procs"))):
                os.kill(pid, signal.SIGKILL)
            cgroup.rmdir()
    return not top.exists()


def _tree(top: Path) -> list[Path]:
    """A cgroup and those beneath it, deepest first."""
    return [Path(path) for path, _, _ in os.walk(top, topdown=False)]


def _lines(file: Path) -> list[str]:
    return file.read_text().splitlines()
