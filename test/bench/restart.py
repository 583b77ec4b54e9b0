"""The time from a rank's death to the next attempt's first rank, beside a fresh launch.

Ranks note the time themselves, and a lab's hosts share one clock.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from subprocess import DEVNULL

from lab import Unavailable
from lab.machines import Command, Lab, open_lab
from lab.processes import bounded
from lab.programs import RAMIFY, peer

from .measure import DEADLINE_SECONDS, Failed

HOSTS, RANKS_PER_HOST, RUNS = 4, 2, 7
HOST_LIST = f"n[1-{HOSTS}]:{RANKS_PER_HOST}"

# The last rank dies once all have started. Attempts are told apart by that death's file, since
# torchrun's agents count restarts each for itself.
RANK = f"""#!/bin/bash
cd "$1"
if [[ -e died ]]; then echo $EPOCHREALTIME >>again; exit; fi
echo $EPOCHREALTIME >>started
[[ $RANK == {HOSTS * RANKS_PER_HOST - 1} ]] || exec sleep 1000
until [[ $(wc -l <started) == $WORLD_SIZE ]]; do sleep 0.01; done
sleep 1
echo $EPOCHREALTIME >died
kill -KILL $$
"""

# Returns the commands to run on the login host, given the rank's.
Side = Callable[[Command], Sequence[Command]]


def ramify(*options: str) -> Side:
    return lambda rank: [[RAMIFY, "run", "--preset", "torch", *options, "-H", HOST_LIST, *rank]]


def torchrun() -> Side:
    program = peer("torch") / "bin/torchrun"
    options = [f"--nnodes={HOSTS}", f"--nproc-per-node={RANKS_PER_HOST}", "--max-restarts=1",
               "--rdzv-backend=c10d", "--rdzv-endpoint=n1:29400", "--no-python"]
    return lambda rank: [["ssh", f"n{host + 1}", program, *options, *rank] for host in range(HOSTS)]


def run(lab: Lab, side: Side) -> dict[str, float]:
    """Returns the earliest time of each kind, in seconds since the launch."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name, bounded(DEADLINE_SECONDS):
        directory = Path(name)
        (directory / "rank").write_text(RANK)
        start = time.time()
        launchers = [lab.start(command, cwd=directory, stdin=DEVNULL, stderr=DEVNULL)
                     for command in side(["bash", directory / "rank", directory])]
        for launcher in launchers:
            launcher.wait()
        return {file.name: min(map(float, file.read_text().split())) - start
                for file in directory.iterdir() if file.name != "rank"}


def restart_seconds(lab: Lab, side: Side) -> float:
    times = run(lab, side)
    if "again" not in times:
        raise Failed("there was no second attempt")
    return times["again"] - times["died"]


def compare(runs: int | None) -> None:
    runs = runs or RUNS
    print(f"restart: {HOSTS * RANKS_PER_HOST} ranks on {HOSTS} hosts over OpenSSH, "
          f"median of {runs}", flush=True)
    with open_lab(HOSTS) as lab:
        lab.use_openssh(default_key_exchange=True)
        sides: dict[str, Callable[[], float]] = {
            "a restart": lambda: restart_seconds(lab, ramify("--restarts", "1")),
            "a fresh launch": lambda: run(lab, ramify())["started"]}
        try:
            peer_side = torchrun()
            sides["torchrun's restart"] = lambda: restart_seconds(lab, peer_side)
        except Unavailable as reason:
            print(f"  torchrun is skipped: {reason}")
        columns = list(zip(*([measure() for measure in sides.values()] for _ in range(runs))))
    for name, times in zip(sides, columns):
        print(f"  {name:<20}{median(times) * 1000:9.1f} ms  "
              f"({min(times) * 1000:.1f} to {max(times) * 1000:.1f})")
    for name, times in list(zip(sides, columns))[1:]:
        print(f"  ratio to {name}: {median(columns[0]) / median(times):.3f}")
