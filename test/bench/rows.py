"""The work that is timed, and the output that shows it was done."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from lab import programs
from lab.machines import Command
from lab.programs import kvs_client, timed_mpi_program

from .launchers import (Launcher, Shape, bare_logins, bare_relays, bare_server, bare_spawner,
                        hydra, mpirun, ramify_as_floor, singletons, srun)


@dataclass(frozen=True)
class Work:
    program: Command
    is_done: Callable[[bytes], bool]  # Checks the output, after `reader` has filtered it.
    reader: Command = ("cat",)
    env: dict[str, str] = field(default_factory=dict)
    uses_open_mpi: bool = False  # So the row prints the parameters that each side's ranks get.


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
    floor_work: Callable[[int], Work] | None = None  # If the floor cannot do the row's own.
    isolated: bool = False  # Needs a lab even without hosts, to keep MPI off the real network.
    openssh: bool = False  # Real clients and servers, in place of the lab's mock.
    max_megabytes: tuple[int, int] | None = None  # Of the launcher, and of a host with its ranks.


YIELD = {"OMPI_MCA_mpi_yield_when_idle": "1"}
TUNED = YIELD | {"OMPI_MCA_mtl": "^ofi,psm,psm2"}  # These fabrics take long to find absent.


def true(ranks: int) -> Work:
    return Work(["true"], lambda output: output == b"")


def hello(ranks: int) -> Work:
    return Work([timed_mpi_program("hello", "ompi4")],
                lambda output: output.count(b" of %d, " % ranks) == ranks, uses_open_mpi=True)


def hello_alone(ranks: int) -> Work:
    return replace(hello(ranks), is_done=lambda output: output.count(b" of 1, ") == ranks)


def exchange(ranks: int, keys: int = 16) -> Work:
    """Each rank puts so many values of 40 bytes, and reads every rank's."""
    return Work([programs.exchange_client("pmi2"), str(keys), "40"],
                lambda output: output == b"verified %d ranks\n" % ranks)


def pmix_exchange(ranks: int) -> Work:
    """Each rank puts one value of 45 bytes, and reads every rank's."""
    return Work([programs.pmix_gets()], lambda output: output.startswith(b"verified %d " % ranks))


def dictionary(protocol: str, keys: int) -> Callable[[int], Work]:
    def work(ranks: int) -> Work:
        success = b"ok ranks=%d bytes_per_round=%d\n" % (ranks, ranks * keys * 1000)
        return Work([kvs_client(protocol), str(keys), "1000"], lambda output: success in output)
    return work


def gigabyte(ranks: int) -> Work:
    return Work(["sh", "-c", f"yes {'x' * 99} | head -c {10**9 // ranks}"],
                lambda output: int(output) == 10**9, reader=["wc", "-c"])


def hello_row(name: str, shape: Shape, runs: int, env: dict[str, str] = {},
              openssh: bool = False) -> Row:
    return Row(name, shape, lambda ranks: replace(hello(ranks), env=env), [mpirun], runs,
               floor=singletons, floor_work=lambda ranks: replace(hello_alone(ranks), env=env),
               isolated=True, openssh=openssh)


def pmix_row(name: str, env: dict[str, str] = {}) -> Row:
    return Row(name, Shape(128, hosts=8), lambda ranks: replace(pmix_exchange(ranks), env=env),
               [mpirun], runs=5)


ROWS = [
    Row("true-local", Shape(16), true, [hydra], runs=41, floor=bare_spawner),
    Row("true-hosts", Shape(128, hosts=8), true, [hydra], runs=21, floor=bare_spawner),
    Row("true-openssh", Shape(128, hosts=8), true, [hydra], runs=7, floor=bare_logins,
        openssh=True),
    hello_row("hello-local", Shape(16), runs=11),
    hello_row("hello-hosts", Shape(32, hosts=8), runs=7),
    hello_row("hello-openssh", Shape(32, hosts=8), runs=5, env=YIELD, openssh=True),
    hello_row("hello-hosts-yield", Shape(32, hosts=8), runs=7, env=YIELD),
    hello_row("hello-local-tuned", Shape(16), runs=11, env=TUNED),
    hello_row("hello-hosts-tuned", Shape(32, hosts=8), runs=7, env=TUNED),
    Row("exchange-pmi2", Shape(128, hosts=8), exchange, [srun], runs=5, floor=ramify_as_floor,
        floor_work=true),
    Row("pmi1-11mb", Shape(128, hosts=8), dictionary("pmi1", 89), [hydra], runs=9,
        floor=bare_server),
    Row("pmi1-100mb", Shape(128, hosts=8), dictionary("pmi1", 782), [hydra], runs=7, memory=True,
        floor=bare_server),
    Row("pmi2-11mb", Shape(128, hosts=8), dictionary("pmi2", 89), [srun], runs=5),
    Row("pmix-11mb", Shape(128, hosts=8), dictionary("pmix", 89), [mpirun], runs=5),
    pmix_row("pmix-gets"),
    pmix_row("pmix-gets-hash", {"PMIX_MCA_gds": "hash"}),
    pmix_row("pmix-gets-ds21", {"PMIX_MCA_gds": "ds21,hash"}),
    Row("output-1gb", Shape(8, hosts=8), gigabyte, [hydra, mpirun, srun], runs=3,
        floor=bare_relays),
    # These have no peer. With a fan-out of 4, three levels hold 84 hosts.
    Row("pmi2-1gb", Shape(64, hosts=4), dictionary("pmi2", 17500), [], runs=1, memory=True,
        max_megabytes=(32, 1300)),
    Row("hello-64", Shape(64, hosts=64), hello, [], runs=1, options=("--fanout", "4")),
    Row("true-200", Shape(200, hosts=200), true, [], runs=3, options=("--fanout", "4")),
]
