"""How each launcher is told to run so many ranks on so many hosts."""

import os
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from lab import Unavailable
from lab.machines import SLURM_ENVIRONMENT, START_SLURM, Lab
from lab.programs import RAMIFY, peer, pmi_floor, spawn_floor

FLOOR = "the floor"  # The name of a row's last side, if that is no peer.
CPUS = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Shape:
    ranks: int
    hosts: int = 0  # In a lab; 0 means this machine.

    def host_list(self) -> str:
        return ",".join(f"n{host + 1}:{self.ranks // self.hosts}" for host in range(self.hosts))


@dataclass(frozen=True)
class Launcher:
    name: str
    command: list[str]
    daemon: str  # The name of its process on each host.
    env: dict[str, str] = field(default_factory=dict)
    start_daemons: Path | None = None  # A script to run once in the lab.
    about: str = ""  # Printed in place of the command, where that would explain little.


def ramify(shape: Shape, *options: str) -> Launcher:
    hosts = ["-H", shape.host_list()] if shape.hosts else []
    return Launcher("Ramify", [str(RAMIFY), "run", *options, *hosts, "-n", str(shape.ranks)],
                    "ramify-agent")


def hydra(shape: Shape) -> Launcher:
    try:
        name, program = "Hydra 5", str(peer("mpich5") / "bin/mpiexec.hydra")
    except Unavailable:
        name, program = "Debian's Hydra", _find("mpiexec.hydra")
    hosts = ["-launcher-exec", "/run/lab/bin/ssh", "-hosts", shape.host_list()]
    return Launcher(name, [program, *(hosts if shape.hosts else []), "-n", str(shape.ranks)],
                    "hydra_pmi_proxy")


def mpirun(shape: Shape) -> Launcher:
    options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    hosts = ["-H", shape.host_list()] if shape.hosts else []
    return Launcher("mpirun", [_find("mpirun.openmpi"), *options, *hosts, "-n", str(shape.ranks)],
                    "orted")


def srun(shape: Shape) -> Launcher:
    _find("slurmctld")
    _find("slurmd")
    return Launcher("srun", [_find("srun"), "--mpi=pmi2", f"-N{shape.hosts}", f"-n{shape.ranks}"],
                    "slurmstepd", env=SLURM_ENVIRONMENT, start_daemons=START_SLURM)


def bare_spawner(shape: Shape) -> Launcher:
    return Launcher(FLOOR, [str(spawn_floor()), str(shape.hosts), str(shape.ranks)], "",
                    about="a program that only starts each rank with its pipes, and waits")


def bare_server(shape: Shape) -> Launcher:
    return Launcher(FLOOR, [str(pmi_floor()), str(shape.hosts),
                            str(shape.ranks // shape.hosts)], "",
                    about="a server that answers at once, stores nothing and has no hosts")


def bare_relays(shape: Shape) -> Launcher:
    script = f'for rank in $(seq {shape.ranks}); do "$@" | cat & done | cat'
    return Launcher(FLOOR, ["sh", "-c", script, "sh"], "",
                    about="a cat in place of each daemon and of the launcher, with no network")


def ramify_as_floor(shape: Shape) -> Launcher:
    return replace(ramify(shape), name=FLOOR, about="the same launch by Ramify, of true")


def singletons(shape: Shape) -> Launcher:
    """What Open MPI costs whoever starts it. A launcher can spare ranks the search for hardware."""
    # Singletons that share a session directory remove it from under each other.
    own_directory = "OMPI_MCA_orte_tmpdir_base=/dev/shm/rank$rank"
    script = f'for rank in $(seq {shape.ranks}); do {own_directory} "$@" & done; wait'
    env = {"OMPI_MCA_ess_singleton_isolated": "1", "HWLOC_SYNTHETIC": f"pu:{CPUS}",
           "HWLOC_PLUGINS_PATH": "/nonexistent"}
    return Launcher(FLOOR, ["sh", "-c", script, "sh"], "", env,
                    about="each rank as a world of one, with no launcher, server or peers")


def bare_logins(shape: Shape) -> Launcher:
    script = f'for host in $(seq {shape.hosts}); do ssh "n$host" "$@" & done; wait'
    return Launcher(FLOOR, ["sh", "-c", script, "sh"], "",
                    about="one login to each host, all at once")


def _find(program: str) -> str:
    path = shutil.which(program, path=Lab.environment["PATH"])
    if path is None:
        raise Unavailable(f"{program} is not installed")
    return path
