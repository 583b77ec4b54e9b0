"""What a container adds to a launch on one host, once its image has been unpacked."""

import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from lab import images
from lab.machines import Machine
from lab.processes import bounded
from lab.programs import RAMIFY

from .measure import DEADLINE_SECONDS, Failed

RUNS, RANKS, FILES = 41, 4, 20_000
SETTLING_SECONDS = 2.1  # The digest of a newer file is not remembered.


def launch(options: list[str], folder: Path) -> float:
    with bounded(DEADLINE_SECONDS):
        start = time.perf_counter()
        status = Machine().start(
            [RAMIFY, "run", f"-n{RANKS}", "--oversubscribe", *options, "true"], cwd=folder,
            env={"RAMIFY_CACHE": str(folder / "cache")}, stdin=subprocess.DEVNULL).wait()
        milliseconds = (time.perf_counter() - start) * 1000
    if status != 0:
        raise Failed(f"a launch with {options} exited with {status}")
    return milliseconds


def compare(runs: int | None) -> None:
    runs = runs or RUNS
    print(f"container: {RANKS} ranks of true, from an image of {FILES:,} files, median of {runs}",
          flush=True)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        root = images.make_root(folder / "root", {f"usr/share/{n % 200}/{n}": "x"
                                                  for n in range(FILES)})
        sides: dict[str, list[str]] = {
            "no container": [], "folder": ["--container", str(root)],
            "squashfs": ["--container", str(images.squash(root, folder / "image.sqsh"))]}
        time.sleep(SETTLING_SECONDS)
        rounds = [[launch(options, folder) for options in sides.values()] for _ in range(runs + 1)]
    medians = [median(column) for column in zip(*rounds[1:])]
    for side, milliseconds in zip(sides, medians):
        print(f"  {side:<16}{milliseconds:9.1f} ms  ({milliseconds - medians[0]:+.1f})")
