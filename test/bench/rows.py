"""The work that is timed, and the output that shows it was done."""

from collections.abc import Callable
from dataclasses import dataclass, field

from lab.machines import Command
from lab.programs import kvs_client, timed_mpi_program

from .launchers import Launcher, Shape, bare_relays, bare_server, hydra, mpirun, srun


@dataclass(frozen=True)
class Work:
    program: Command
    is_done: Callable[[bytes], bool]  # Checks the output, after `reader` has filtered it.
    reader: Command = ("cat",)
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Row:
    name: str
    shape: Shape
    work: Callable[[int], Work]  # Given the number of ranks.
    peers: list[Callable[[Shape], Launcher]]
    runs: int
    memory: bool = False  # Also report peak memory.
    options: tuple[str, ...] = ()  # Ramify's.
    floor: Callable[[Shape], Launcher] | None = None  # Does the least that any launcher could.


def true(ranks: int) -> Work:
    return Work(["true"], lambda output: output == b"")


def hello(ranks: int) -> Work:
    # Both sides yield, and skip the fabrics that take long to find absent.
    settings = {"OMPI_MCA_mpi_yield_when_idle": "1", "OMPI_MCA_mtl": "^ofi,psm,psm2"}
    return Work([timed_mpi_program("hello", "ompi4")],
                lambda output: output.count(b" of %d, " % ranks) == ranks, env=settings)


def dictionary(protocol: str, keys: int) -> Callable[[int], Work]:
    def work(ranks: int) -> Work:
        success = b"ok ranks=%d bytes_per_round=%d\n" % (ranks, ranks * keys * 1000)
        return Work([kvs_client(protocol), str(keys), "1000"], lambda output: success in output)
    return work


def gigabyte(ranks: int) -> Work:
    return Work(["sh", "-c", f"yes {'x' * 99} | head -c {10**9 // ranks}"],
                lambda output: int(output) == 10**9, reader=["wc", "-c"])


ROWS = [
    Row("true-local", Shape(16), true, [hydra], runs=41),
    Row("true-hosts", Shape(128, hosts=8), true, [hydra], runs=21),
    Row("hello-local", Shape(16), hello, [mpirun], runs=11),
    Row("hello-hosts", Shape(32, hosts=8), hello, [mpirun], runs=7),
    Row("pmi1-11mb", Shape(128, hosts=8), dictionary("pmi1", 89), [hydra], runs=9,
        floor=bare_server),
    Row("pmi1-100mb", Shape(128, hosts=8), dictionary("pmi1", 782), [hydra], runs=3, memory=True,
        floor=bare_server),
    Row("pmi2-11mb", Shape(128, hosts=8), dictionary("pmi2", 89), [srun], runs=5),
    Row("pmix-11mb", Shape(128, hosts=8), dictionary("pmix", 89), [mpirun], runs=5),
    Row("output-1gb", Shape(8, hosts=8), gigabyte, [hydra, mpirun, srun], runs=3,
        floor=bare_relays),
    # These have no peer. With a fan-out of 4, three levels hold 84 hosts.
    Row("pmi2-1gb", Shape(64, hosts=4), dictionary("pmi2", 17500), [], runs=1, memory=True),
    Row("hello-64", Shape(64, hosts=64), hello, [], runs=1, options=("--fanout", "4")),
    Row("true-200", Shape(200, hosts=200), true, [], runs=3, options=("--fanout", "4")),
]
