"""Times Ramify and its peers in turn. A ratio is Ramify's median over the fastest peer's."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import median

from lab import Unavailable
from lab.machines import Lab, Machine, open_lab
from lab.programs import RAMIFY

from . import (bcast, container, farm, loads, measure, pmix_stores, queues, restart, settings,
               simulated)
from .launchers import FLOOR, Launcher, ramify
from .rows import ROWS, Row


def available_peers(row: Row) -> list[Launcher]:
    peers = []
    for peer in row.peers:
        try:
            peers.append(peer(row.shape))
        except Unavailable as reason:
            print(f"  {peer.__name__} is skipped: {reason}")
    if row.peers and not peers:
        raise Unavailable("no peer to compare with")
    return peers


def report(names: Sequence[str], turns: Sequence[Sequence[float]]) -> None:
    """Each turn has the seconds of each side. Ramify's come first."""
    columns = [[seconds * 1000 for seconds in column] for column in zip(*turns)]
    for name, times in zip(names, columns):
        spread = f"({min(times):.1f} to {max(times):.1f})"
        print(f"  {name:<16}{median(times):9.1f} ms  {spread}")
    ours, *theirs = [median(times) for times in columns]
    floor = f"     the floor's: {theirs.pop() / min(theirs):.2f}" if names[-1] == FLOOR else ""
    if theirs:
        print(f"  {'ratio':<16}{ours / min(theirs):9.2f}{floor}")


def compare_launchers(row: Row, runs: int | None) -> None:
    runs, hosts = runs or row.runs, row.shape.hosts
    place = f"{hosts} hosts" if hosts else "this machine"
    print(f"{row.name}: {row.shape.ranks} ranks on {place}, median of {runs}", flush=True)
    with open_lab(hosts) if hosts or row.isolated else nullcontext(Machine()) as machine:
        work = row.work(row.shape.ranks)
        launchers = [ramify(row.shape, *row.options), *available_peers(row)]
        if isinstance(machine, Lab):
            start_servers(machine, row, launchers)
        sides = [(launcher, work) for launcher in launchers]
        if row.floor:
            sides.append((row.floor(row.shape), (row.floor_work or row.work)(row.shape.ranks)))
        settings.show(machine, row, sides)

        turns = [[measure.seconds(machine, *side) for side in sides] for _ in range(runs)]
        report([side.name for side, _ in sides], turns)
        if row.memory and isinstance(machine, Lab):
            compare_memory(machine, row, launchers)


def start_servers(lab: Lab, row: Row, launchers: Sequence[Launcher]) -> None:
    if row.openssh:
        lab.use_openssh(default_key_exchange=True)
    for launcher in launchers:
        if launcher.start_daemons:
            lab.run(["timeout", "-s", "KILL", "60", launcher.start_daemons])


def compare_memory(lab: Lab, row: Row, launchers: Sequence[Launcher]) -> None:
    peaks = [measure.peaks(lab, launcher, row.work(row.shape.ranks)) for launcher in launchers]
    print(f"  {'peak memory':<16}{'launcher':>12}{'daemon':>12}"
          f"  a host with its ranks (PSS, every {measure.SAMPLE_SECONDS * 1000:.0f} ms)")
    for launcher, peak in zip(launchers, peaks):
        print(f"  {launcher.name:<16}{peak.launcher:9.0f} MB{peak.daemon:9.0f} MB"
              f"{peak.host:9.0f} MB")
    if row.max_megabytes:
        max_launcher, max_host = row.max_megabytes
        if peaks[0].launcher >= max_launcher or max(peaks[0].host, peaks[0].daemon) >= max_host:
            raise measure.Failed(f"Ramify's launcher must stay under {max_launcher} MB, "
                                 f"and a host under {max_host} MB")


def compare_queues(row: queues.QueueRow, runs: int | None, scale: float) -> None:
    runs, size = runs or row.runs, max(round(row.size * scale), 1)
    print(f"{row.name}: {row.title.format(size)}, median of {runs}", flush=True)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory, open_lab(row.hosts) as lab:
        env, sides = row.start(lab, Path(directory)), row.sides(size)
        turns = [[queues.seconds(lab, Path(directory), env, side) for side in sides]
                 for _ in range(runs)]
        report([side.name for side in sides], turns)


def time_scheduler(_: int | None) -> None:
    print("scheduler: the library alone", flush=True)
    if subprocess.call([RAMIFY.with_name("ramify_sched_bench")]) != 0:
        raise measure.Failed("the scheduler's benchmark failed")


def main() -> int:
    rows: dict[str, Callable[[int | None], None]] = {
        **{row.name: partial(compare_launchers, row) for row in ROWS},
        "pmix-stores": pmix_stores.compare, "restart": restart.compare,
        "bcast": bcast.compare, "container": container.compare,
        "scheduler": time_scheduler, **simulated.ROWS}
    scaled_rows: dict[str, Callable[..., None]] = {
        **{row.name: partial(compare_queues, row) for row in farm.FARM_ROWS + queues.QUEUE_ROWS},
        **loads.ROWS}
    names = [*rows, *scaled_rows]
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ROW", help=f"any of: {', '.join(names)}")
    parser.add_argument("--runs", type=int, help="runs of each launcher (default: 1 to 41, by row)")
    parser.add_argument("--scale", type=float, default=1,
                        help="multiplies the sizes of the farm, queue-* and load-* rows")
    arguments = parser.parse_args()
    rows |= {name: partial(row, scale=arguments.scale) for name, row in scaled_rows.items()}
    if unknown := set(arguments.names) - set(rows):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")

    status = 0
    for name in arguments.names or rows:
        try:
            rows[name](arguments.runs)
        except Unavailable as reason:
            print(f"  skipped: {reason}")
        except (measure.Failed, TimeoutError) as error:
            print(f"  failed: {error}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
