"""The conformance suite passes across hosts."""

import json
from subprocess import DEVNULL, STDOUT, check_output

import pytest
from conformance import environment, ramify_launcher, suite_command
from harness import Step
from lab.cgroups import ParentCgroups
from lab.programs import LIBPMIX_RELEASES, libpmix, sleep_when_idle

pytestmark = pytest.mark.slow

DYNAMIC = ["mpi/spawn", "mpi/connect", "mpi/names", "mpi/sessions"]
MPI_PARTS = {
    "static": ["mpi", *(f"--exclude={name}" for name in DYNAMIC)],
    "spawn": DYNAMIC[:1],
    "connect": DYNAMIC[1:],
}


def results(report):
    return {test["name"]: test["result"] for test in json.loads(report.read_text())["tests"]}


def assert_passes(cluster, tests, skipped=(), options=(), mpi="ompi4", server=None, env={}):
    report = cluster.cwd / "report.json"
    command = suite_command(mpi, [*ramify_launcher(), *options], report, [sleep_when_idle()])
    if server:
        env = env | {"RAMIFY_LIBPMIX": str(libpmix(server))}
    # The table goes to standard error, where a failed test shows it.
    Step(cluster.machine, ["sh", "-c", '"$@" >&2', "-", *command, *tests], ParentCgroups(),
         cwd=cluster.cwd, env=env).finish()
    assert {name: result for name, result in results(report).items() if result != "passed"} == {
        name: "skipped" for name in skipped}
    assert all(len(test["hosts"]) != 1 for test in json.loads(report.read_text())["tests"])


@pytest.mark.parametrize("part", MPI_PARTS)
def test_open_mpi(cluster, part):
    release = check_output(["mpicc.openmpi", "--showme:version"], stderr=STDOUT, text=True)
    lacks_sessions = part == "connect" and "Open MPI 4" in release
    assert_passes(cluster, MPI_PARTS[part],
                  skipped=["mpi/sessions-world", "mpi/sessions-subset"] * lacks_sessions)


@pytest.mark.parametrize("protocol", ["pmi1", "pmi2", "libpmi", "libpmi2", "pmix"])
def test_protocol(cluster, protocol):
    assert_passes(cluster, [protocol])


@pytest.mark.peers
@pytest.mark.parametrize("server", LIBPMIX_RELEASES)
@pytest.mark.parametrize("client", LIBPMIX_RELEASES)
def test_pmix_between_any_two_releases(cluster, server, client):
    assert_passes(cluster, ["pmix", "--cc", f"cc -Wl,-rpath,{libpmix(client).parent}"],
                  server=server)


@pytest.mark.peers
@pytest.mark.parametrize("server", LIBPMIX_RELEASES)
@pytest.mark.parametrize("mpi", ["ompi41", "ompi4", "ompi5"])  # Clients of PMIx 3.2, 4.2 and 5.0.
def test_open_mpi_with_any_release_as_its_server(cluster, server, mpi):
    tests = ["mpi/node-split", "mpi/programs-appnum", "mpi/spawn-merge", "mpi/connect-siblings"]
    # Open MPI takes a second to find the fabrics absent. The other tests leave it that search.
    assert_passes(cluster, tests + ["mpi/sessions"] * (mpi == "ompi5"), mpi=mpi, server=server,
                  env={"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "^ofi,openib,uct"})


def test_pmix_with_its_data_in_our_store(cluster):
    assert_passes(cluster, ["pmix", "mpi/collectives", "mpi/connect", "mpi/node"],
                  options=["--pmix-data", "stored"])


@pytest.mark.peers
@pytest.mark.parametrize("part", MPI_PARTS)
@pytest.mark.parametrize("mpi, library", [
    ("ompi5", None), ("mpich5", None), ("impi", None), ("impi", "libpmi2.so.0")])
def test_other_mpi(own_cluster, mpi, library, part):
    """Every test passes, even one that fails under the MPI's own launcher."""
    report = own_cluster.cwd / "report.json"
    command = suite_command(mpi, ramify_launcher(), report, [sleep_when_idle()])
    env = environment(mpi) | ({"I_MPI_PMI_LIBRARY": library} if library else {})
    runner = own_cluster.machine.start([*command, *MPI_PARTS[part]], stdin=DEVNULL,
                                       cwd=own_cluster.cwd, env=env)
    assert runner.wait() == 0
    assert set(results(report).values()) == {"passed"}
