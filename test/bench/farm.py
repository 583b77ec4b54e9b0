"""A farm of trivial tasks beside xargs, which runs as many at once on one machine."""

from functools import partial
from pathlib import Path

from lab.machines import Lab
from lab.programs import RAMIFY

from .queues import QueueRow, Side

TASKS, HOSTS, SLOTS = 3000, 2, 2


def sides(logs: bool, tasks: int) -> list[Side]:
    """Both read the same lines from a pipe. The farm's own count shows that it ran them all."""
    lines = f"yes true | head -n {tasks}"
    farm = f"{RAMIFY} farm -H 'n[1-{HOSTS}]:{SLOTS}' --summary {'--log log' if logs else ''} -"
    return [Side("Ramify", f"{lines} | {farm} 2>summary",
                 "rm -f log; grep -o '[0-9]* succeeded' summary", b"%d succeeded\n" % tasks),
            Side("xargs", f"{lines} | xargs -P{HOSTS * SLOTS} -n1 sh -c", "", b"")]


def start_nothing(lab: Lab, directory: Path) -> dict[str, str]:
    return {}


TITLE = f"a farm of {{}} `true` on {HOSTS} hosts of {SLOTS} slots"
FARM_ROWS = [
    QueueRow(name, title, partial(sides, logs), TASKS, runs=5, hosts=HOSTS, start=start_nothing)
    for name, title, logs in [("farm", TITLE, False), ("farm-log", f"{TITLE}, with a log", True)]
]
