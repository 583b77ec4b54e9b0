"""Programs that others wrote run across hosts, unmodified, and pass their own checks."""

import os
import re
from subprocess import DEVNULL, PIPE

import pytest
from conformance import own_launcher
from lab.programs import installed, mpi4py_python, mpi_environment, peer

HOSTS = "n1:2,n2:1"  # Both shared memory and the network carry messages.

# The hosts share this machine's cores, which no launcher can know.
YIELD = {"OMPI_MCA_mpi_yield_when_idle": "1", "I_MPI_THREAD_YIELD": "3", "I_MPI_SPIN_COUNT": "1"}


@pytest.fixture
def mpi4py():
    return mpi4py_python()


def test_mpi4py_hello(cluster, mpi4py):
    assert cluster.run(f"-H {HOSTS}", [mpi4py, "-m", "mpi4py.bench", "helloworld"]).lines == [
        f"Hello, World! I am process {rank} of 3 on {host}."
        for rank, host in enumerate(["n1", "n1", "n2"])]


def test_mpi4py_ring(cluster, mpi4py):
    """It compares what comes round with what it sent."""
    output = cluster.run(f"-H {HOSTS}", [mpi4py, "-m", "mpi4py.bench", "ringtest", "-n", "100000"])
    assert output.stdout.endswith(b"(3 processes, 100000 bytes)\n")


def test_mpi4py_pool_spawns_a_worker_in_each_free_slot(cluster, mpi4py):
    (cluster.cwd / "pool.py").write_text(
        "from mpi4py import MPI\n"
        "from mpi4py.futures import MPIPoolExecutor\n"
        "def report(): print('worker on', MPI.Get_processor_name(), flush=True)\n"
        "if __name__ == '__main__':\n"
        "    with MPIPoolExecutor(initializer=report) as pool:\n"
        "        print('sum', sum(pool.map(pow, [2] * 10, range(10))))\n")
    assert cluster.run("-H n1:2,n2,n3 -n 1", [mpi4py, "pool.py"]).lines == [
        "sum 1023", "worker on n1", "worker on n2", "worker on n3"]


@pytest.mark.alone
def test_hpc_challenge(cluster):
    (cluster.cwd / "hpccmemf.txt").write_text("Process=1\n")  # In MiB. It sizes every problem.
    cluster.run("-H n1,n2", [installed("/usr/bin/hpcc", "hpcc")], env=YIELD)
    report = (cluster.cwd / "hpccoutf.txt").read_text()
    assert {"Success=1", "CommWorldProcs=2"} <= set(report.splitlines())
    assert "PASSED" in report and "FAILED" not in report


def thermodynamics(log):
    """LAMMPS's table of temperature, energies and pressure, every 50 steps."""
    table = re.search(rb"^Step .*?\n(.*)^Loop time of \S+ on 3 procs", log, re.M | re.S)
    assert table, log
    return [line.split() for line in table[1].splitlines()]


@pytest.mark.alone
def test_lammps_gives_the_energies_that_it_does_under_mpirun(own_cluster):
    melt = [installed("/usr/bin/lmp", "lammps"), "-log", "none", "-in",
            installed("/usr/share/lammps/examples/melt/in.melt", "lammps-examples")]
    ours = thermodynamics(own_cluster.run(f"-H {HOSTS}", melt, env=YIELD).stdout)
    mpirun = own_cluster.machine.start([*own_launcher("ompi4", HOSTS), *melt], cwd=own_cluster.cwd,
                                       stdin=DEVNULL, stdout=PIPE)
    assert len(ours) == 6 and ours == thermodynamics(mpirun.communicate()[0])


@pytest.mark.skipif("RAMIFY_PEERS" not in os.environ, reason="RAMIFY_PEERS is not set")
@pytest.mark.parametrize("program", ["IMB-MPI1", "IMB-NBC", "IMB-RMA"])
def test_intel_mpi_benchmarks(cluster, program):
    command = [peer("impi") / "bin" / program, "-npmin", "3", "-msglog", "10:10", "-iter", "3"]
    text = cluster.run(f"-H {HOSTS}", command, env=mpi_environment("impi") | YIELD).stdout.decode()
    plan = text.partition("# List of Benchmarks to run:\n\n")[2].partition("\n\n")[0]
    planned = set(re.findall(r"^# (\w+) *$", plan, re.M))
    planned -= {"Fetch_and_op", "Compare_and_swap"}  # Listed but not run, under Hydra too.
    assert planned and set(re.findall(r"# Benchmarking (\w+)", text)) == planned
    assert "# #processes = 3" in text and "# All processes entering MPI_Finalize" in text
