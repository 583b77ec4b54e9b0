"""Runs the conformance suite in a lab, under Ramify and under each MPI's own launcher.

    RAMIFY_PEERS=DIR python3 test/conformance.py [--only MPI...]

Rewrites the table in docs/conformance.md. Each MPI's JSON stays in the build directory.
"""

import argparse
import json
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lab import Unavailable
from lab.machines import open_lab
from lab.programs import RAMIFY, SUITE, TOP, mpi_compiler, mpi_environment, peer

MPIS = {"ompi4": "Open MPI 4", "ompi5": "Open MPI 5", "mpich5": "MPICH 5", "impi": "Intel MPI"}
HOSTS, RANKS = "n1:2,n2:2,n3:3", 3  # Both the first ranks and the free slots span hosts.
PAGE = TOP / "docs/conformance.md"
REPORTS = RAMIFY.parents[1] / "conformance"


def ramify_launcher() -> list[str]:
    return [str(RAMIFY), "run", "-H", HOSTS]


def own_launcher(mpi: str, hosts: str = HOSTS) -> list[str]:
    """The launcher that comes with an MPI, set up for a lab."""
    if mpi in ("mpich5", "impi"):
        return [str(peer(mpi) / "bin/mpiexec.hydra"), "-launcher", "ssh", "-hosts", hosts]
    mpirun = "/usr/bin/mpirun.openmpi" if mpi == "ompi4" else str(peer(mpi) / "bin/mpirun")
    # The hosts share this machine's cores, which mpirun cannot know.
    return [mpirun, "--allow-run-as-root", "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1",
            "-H", hosts]


def environment(mpi: str) -> dict[str, str]:
    # With every transport, UCX's address is too long for MPICH's MPI_Open_port.
    return mpi_environment(mpi) | ({"UCX_TLS": "tcp,self"} if mpi == "mpich5" else {})


def suite_command(mpi: str, launcher: list[str], report: Path,
                  objects: Sequence[str] = ()) -> list[str]:
    return [str(SUITE), "--ranks", str(RANKS), "--json", str(report), "--launcher",
            shlex.join(launcher), "--mpicc", shlex.join([*mpi_compiler(mpi), *objects])]


def run_suite(mpi: str) -> None:
    command = [*suite_command(mpi, ramify_launcher(), REPORTS / f"{mpi}.json"),
               "--reference", shlex.join(own_launcher(mpi)), "--timeout", "20"]
    print(f"\n{MPIS[mpi]}", flush=True)
    with open_lab(3) as lab:
        lab.start(command, cwd=REPORTS, env=environment(mpi)).wait()


def read_report(mpi: str) -> dict[str, Any]:
    """Exits if the MPI's own launcher did not work, since every footnote would then be wrong."""
    report: dict[str, Any] = json.loads((REPORTS / f"{mpi}.json").read_text())
    [hello] = [test for test in report["tests"] if test["name"] == "mpi/hello"]
    if not hello["reference"] or hello["reference"]["result"] != "passed":
        sys.exit(f"conformance: the table is unchanged: {MPIS[mpi]}'s launcher fails mpi/hello")
    return report


def cell(test: dict[str, Any]) -> str:
    own = test["reference"] and test["reference"]["result"]
    if test["result"] == "passed":
        return "pass" if own == "passed" else {"failed": "pass¹", "skipped": "pass²"}[own]
    return {"failed": "**FAIL**", "excused": "fail¹", "skipped": "skip"}[test["result"]]


def table(reports: list[dict[str, Any]]) -> str:
    """Tests with the same results share a row."""
    rows: dict[tuple[str, ...], list[str]] = {}
    for tests in zip(*(report["tests"] for report in reports), strict=True):
        level, _, name = tests[0]["name"].partition("/")
        rows.setdefault((level, *map(cell, tests)), []).append(name)
    lines = [["Tests", *MPIS.values()], ["---"] * (1 + len(MPIS))]
    lines += [[f"`{level}/` {', '.join(names)}", *cells] for (level, *cells), names in rows.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> int:
    parser = argparse.ArgumentParser(description="Rewrites the table in docs/conformance.md.")
    parser.add_argument("--only", nargs="*", choices=MPIS, default=list(MPIS),
                        help="run only these, and take the others' results from their last run")
    REPORTS.mkdir(exist_ok=True)
    try:
        for mpi in parser.parse_args().only:
            run_suite(mpi)
        reports = [read_report(mpi) for mpi in MPIS]
    except (Unavailable, FileNotFoundError) as error:
        sys.exit(f"conformance: the table is unchanged: {error}")
    old_table = r"(?<=## Results under Ramify\n\n)(\|.*\n)+"
    PAGE.write_text(re.sub(old_table, table(reports), PAGE.read_text()))
    return 0 if all(report["ok"] for report in reports) else 1


if __name__ == "__main__":
    sys.exit(main())
