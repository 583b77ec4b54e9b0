"""Steps too large for this machine, in the simulator, and how well it predicts those that fit."""

import json
import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import median
from typing import ClassVar

from lab.machines import Lab, Machine, open_lab
from lab.programs import RAMIFY, kvs_client

from . import measure
from .launchers import CPUS, Shape, ramify
from .rows import Work, dictionary, exchange

BYTES_PER_RANK = 11_138_290 / 300_000  # A dictionary of 11 MB at 300,000 ranks.
FANOUTS = [4, 8, 16, 32, 64, 128]
SLURMS_LIBRARY = {"RAMIFY_LIBPMI": "no"}  # It asks for each key on the socket.


def simulate(**settings: float | str) -> dict[str, float]:
    words = [f"{name}={value}" for name, value in settings.items()]
    run = subprocess.run([RAMIFY.with_name("ramify_sim"), "step", *words], stdout=subprocess.PIPE)
    if run.returncode != 0:
        raise measure.Failed(f"ramify_sim step {' '.join(words)} exited with {run.returncode}")
    return dict(json.loads(run.stdout))


def simulate_job(hosts: int, ranks_per_host: int = 48,
                 **settings: float | str) -> dict[str, float]:
    return simulate(hosts=hosts, ranks_per_host=ranks_per_host,
                    dictionary_bytes=round(hosts * ranks_per_host * BYTES_PER_RANK), **settings)


def scale(_: int | None) -> None:
    print("sim-scale: simulated\n"
          "   hosts      ranks  first fence  busiest link  launcher holds  simulator")
    for hosts, ranks_per_host in [(625, 48), (6250, 48), (1638, 64), (16384, 64)]:
        step = simulate_job(hosts, ranks_per_host)
        print(f"  {hosts:6,}{hosts * ranks_per_host:11,}{step['first_fence']:11.2f} s"
              f"{step['busiest_link'] / 1e6:11.1f} MB{step['launcher_bytes'] / 1e6:13.1f} MB"
              f"{step['simulator_bytes'] / 1e6:8.0f} MB", flush=True)


def measure_gets(socket_protocol: str) -> dict[str, float]:
    """The microseconds that a lone rank takes for a get, and to check its value."""
    def time_get(protocol: str, keys: int, env: dict[str, str], *prefix: str) -> float:
        launcher = ramify(Shape(1))
        launcher = replace(launcher, command=[*prefix, *launcher.command], env=env)
        work = Work([kvs_client(protocol), str(keys), "24"], lambda output: b"\nok " in output)
        outputs = [measure.output(Machine(), launcher, work) for _ in range(3)]
        return median(float(re.findall(r"get_s=(\S+)", text)[0]) for text in outputs) / keys * 1e6

    # The library reads a dictionary of the full size. An agent that has one CPU starts no thread.
    one_cpu = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    costs = {"library_get": time_get("pmi2", 300_000, {}),
             "thread_get": time_get(socket_protocol, 10_000, SLURMS_LIBRARY),
             "loop_get": time_get(socket_protocol, 10_000, SLURMS_LIBRARY, *one_cpu)}
    print("  costs: a get through the library {library_get:.2f} µs, from a thread {thread_get:.1f} "
          "µs, from the loop {loop_get:.1f} µs".format(**costs), flush=True)
    return costs


def gets(_: int | None) -> None:
    print("sim-gets: simulated, 300,000 ranks on 6,250 hosts of 48 CPUs")
    costs = measure_gets("pmi1")
    print("  through      first fence  every rank has read every rank's key")
    for client in ["library", "socket"]:
        step = simulate_job(6250, 48, exchange=client, cpus_per_host=48, **costs)
        print(f"  the {client:<9}{step['first_fence']:9.2f} s{step['all_read']:9.2f} s", flush=True)


def fanouts(_: int | None) -> None:
    print("sim-fanout: simulated seconds to the first fence, with 48 ranks a host")
    rows = ["   ranks" + "".join(f"{fanout:7}" for fanout in FANOUTS)]
    for hosts in [25, 100, 400, 1600, 6250]:
        seconds = [simulate_job(hosts, fanout=fanout)["first_fence"] for fanout in FANOUTS]
        rows.append(f"{hosts * 48:8}" + "".join(f"{time:7.2f}" for time in seconds))
    table, picture = "\n".join(rows), RAMIFY.parents[1] / "fanout.svg"
    print(table, f"  drawn in {picture}", sep="\n")
    picture.write_bytes(subprocess.check_output(["gnuplot"], input=f"""$seconds << END
{table}
END
set terminal svg size 640,380 background "white"
set title "Simulated time to the first fence"
set key top left title "Fan-out"
set logscale x
set format x "%.0s%c"
set xlabel "Ranks, at 48 a host"
set ylabel "Seconds"
plot [1e3:4e5] [0:] for [i=2:*] $seconds using 1:i with linespoints title columnheader
""".encode()))


def chunks(_: int | None) -> None:
    print("sim-chunk: simulated, a dictionary of 100 MB on 64 hosts")
    for kibibytes in [2, 4, 8, 16, 32, 64]:
        step = simulate(hosts=64, ranks_per_host=16, keys_per_rank=98, dictionary_bytes=10**8,
                        chunk_size=kibibytes * 1024)
        print(f"  {kibibytes:3} KiB{step['first_fence']:7.2f} s to the first fence", flush=True)


@dataclass(frozen=True)
class Job:
    """Each rank puts so many values of 1,000 bytes over PMI-1, and gets three times as many."""

    hosts: int = 4
    ranks_per_host: int = 2
    keys_per_rank: int = 1
    fanout: int = 16
    pair_bytes: ClassVar[int] = 1000

    def work(self) -> Work:
        return dictionary("pmi1", self.keys_per_rank)(self.hosts * self.ranks_per_host)

    def real_seconds(self, lab: Lab, runs: int) -> float:
        shape = Shape(self.hosts * self.ranks_per_host, self.hosts)
        launcher = ramify(shape, "--fanout", str(self.fanout))
        return median(measure.seconds(lab, launcher, self.work()) for _ in range(runs))

    def simulated_seconds(self, costs: dict[str, float]) -> float:
        size = self.hosts * self.ranks_per_host * self.keys_per_rank * self.pair_bytes
        return simulate(**vars(self), dictionary_bytes=size, **costs)["end"]


@dataclass(frozen=True)
class ExchangeJob(Job):
    """Each rank puts so many values of 40 bytes over PMI-2, and gets every rank's."""

    exchange: str = "library"
    pair_bytes: ClassVar[int] = 54

    def work(self) -> Work:
        return replace(exchange(self.hosts * self.ranks_per_host, self.keys_per_rank),
                       env=SLURMS_LIBRARY if self.exchange == "socket" else {})


def calibrate(lab: Lab) -> Callable[[Job], float]:
    """Measures what a request, a rank, an agent and a get cost, on no more than six hosts."""
    small = Job()
    base = small.real_seconds(lab, 31)

    def extra_microseconds(**change: int) -> float:
        return max(replace(small, **change).real_seconds(lab, 31) - base, 0) * CPUS * 1e6

    request = extra_microseconds(keys_per_rank=201) / (8 * 200 * 4)
    rank = extra_microseconds(ranks_per_host=16) / (4 * 14)
    agent = max(extra_microseconds(hosts=6) / 2 - 2 * rank, 0)
    print(f"  costs: a request {request:.0f} µs, a rank {rank:.0f} µs, an agent {agent:.0f} µs")
    costs = {"request": request, "rank": rank, "agent": agent, "shared_cores": CPUS,
             "cpus_per_host": CPUS, "login": 0, "launch": 0, "latency": 20,
             "bytes_per_second": 1e10, **measure_gets("pmi2")}
    launchers_own = base - small.simulated_seconds(costs)
    return lambda job: launchers_own + job.simulated_seconds(costs)


def model(runs: int | None) -> None:
    def compare(title: str, job: Job) -> None:
        real, simulated = job.real_seconds(lab, runs or 5), predict(job)
        print(f"  {title:<34}{real * 1000:8.0f} ms{simulated * 1000:8.0f} ms"
              f"{simulated / real:7.2f}", flush=True)

    print("sim-model: predictions beside real runs")
    with open_lab(64) as lab:
        predict = calibrate(lab)
        print("  4 ranks a host, and 10 kB a rank         real  simulated  ratio")
        for hosts in [8, 16, 32, 64]:
            for fanout in [2, 16]:
                compare(f"{hosts} hosts, fan-out {fanout}", Job(hosts, 4, 10, fanout))
        print("  128 ranks on 8 hosts read every rank's keys")
        for client, keys in [("library", 256), ("socket", 16)]:
            job = ExchangeJob(8, 16, keys, exchange=client)
            compare(f"{keys} keys a rank, by the {client}", job)


ROWS = {"sim-scale": scale, "sim-gets": gets, "sim-fanout": fanouts, "sim-chunk": chunks,
        "sim-model": model}
