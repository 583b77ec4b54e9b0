"""What a PMIx get costs in a job of 300,000 ranks, with each of libpmix's stores.

One host and its ranks are real, and ramify_phantoms plays the others.
"""

import re
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

from lab import Unavailable
from lab.machines import Machine
from lab.processes import bounded, lingering
from lab.programs import RAMIFY, libpmix, pmix_gets

from . import measure
from .launchers import CPUS

HOSTS, RANKS_PER_HOST, PEERS = 6250, 48, 500
STORES = [("4.2", "hash"), ("4.2", "ds21"), ("4.2", "ds12"), ("5.0", "hash"), ("5.0", "shmem2"),
          ("6.1", "hash"), ("6.1", "shmem2")]
REPORT = re.compile(rb"verified \d+ ranks in (\S+) s, with (\d+) KiB before and (\d+) KiB after")


def compare(_: int | None) -> None:
    print(f"pmix-stores: {RANKS_PER_HOST} ranks of {HOSTS * RANKS_PER_HOST:,} each read "
          f"{PEERS:,} ranks' keys, on {CPUS} CPUs\n"
          "  libpmix  gds     the job  CPU time of a get     agent    a rank  and for each peer",
          flush=True)
    for release, store in STORES:
        try:
            print(f"  {release:<9}{store:<7}{_measure(libpmix(release), store)}", flush=True)
        except Unavailable as reason:
            print(f"  {release} is skipped: {reason}")


def _measure(library: Path, store: str) -> str:
    env = {"RAMIFY_LIBPMIX": str(library), "PMIX_MCA_gds": store}
    program = ["env", f"LD_LIBRARY_PATH={library.parent}", str(pmix_gets()), str(PEERS)]
    phantoms = [str(RAMIFY.with_name("ramify_phantoms")), str(RAMIFY), str(HOSTS),
                str(RANKS_PER_HOST)]
    with bounded(measure.DEADLINE_SECONDS) as processes:
        with lingering() as linger:
            start = time.perf_counter()
            process = Machine().start([*phantoms, *linger, *program], cwd=Path("/"), env=env,
                                      stdin=DEVNULL, stdout=PIPE)
            assert process.stdout
            line = process.stdout.readline()
            elapsed = time.perf_counter() - start
            if not (report := REPORT.match(line)):
                raise measure.Failed(f"with {store} from {library}, a rank printed {line!r}")
            agent = processes.peak_megabytes("ramify-agent")
        process.communicate()
    seconds, before, after = map(float, report.groups())
    get = seconds * CPUS / (RANKS_PER_HOST * PEERS)
    return (f"{elapsed:6.1f} s{get * 1e6:16.1f} µs{agent:7.0f} MB{before * 1024 / 1e6:7.1f} MB"
            f"{(after - before) * 1024 / PEERS:17.0f} B")
