"""Fixtures for the machines on which tests run Ramify, and the deadline that every test has."""

import fcntl
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from lab import SANITIZER_REPORTS
from lab.cgroups import new_parent_cgroups
from lab.machines import Machine, open_lab
from lab.processes import bounded
from lab.programs import public_ramify
from lab.users import User

pytest.register_assert_rewrite("harness", "pmi_wire", "queue_harness", "shell_harness",
                               "option_tables")

from harness import Ramify  # noqa: E402
from queue_harness import CLUSTERS  # noqa: E402
from shell_harness import Shell  # noqa: E402


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Orders the tests so that the workers finish together.

    A worker is handed many consecutive tests at a time, so the slow ones are spread among the first
    half of the others. A worker that waits to run a test alone is idle, so those tests come last.
    """
    def spread(tests, width):
        return {test: width * index / len(tests) for index, test in enumerate(tests)}

    places = spread(items, 1) | spread([i for i in items if i.get_closest_marker("slow")], 0.5)
    items.sort(key=lambda item: 1 if item.get_closest_marker("alone") else places[item])


@pytest.fixture(scope="session")
def shared_lab():
    with open_lab(8) as lab:
        yield lab


@pytest.fixture
def cpu_lock(request):
    """Runs a test that fills every core while no other worker runs one, which may be timed."""
    alone = request.node.get_closest_marker("alone")
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield


@pytest.fixture(autouse=True)
def deadline(cpu_lock):
    with bounded(seconds=180):
        yield


@pytest.fixture(autouse=bool(SANITIZER_REPORTS))
def no_sanitizer_report():
    directory = Path(SANITIZER_REPORTS)
    older = set(directory.iterdir())
    yield
    if reports := set(directory.iterdir()) - older:
        pytest.fail(min(reports).read_text(errors="replace"), pytrace=False)


@pytest.fixture
def local(tmp_path):
    """Ramify on this machine."""
    return Ramify(Machine(), tmp_path)


@pytest.fixture
def cluster(shared_lab, tmp_path):
    """Ramify on the login host of eight hosts, which the test must leave as they are."""
    return Ramify(shared_lab, tmp_path)


@pytest.fixture
def own_cluster(tmp_path):
    """The same, on eight hosts that the test may change."""
    with open_lab(8) as lab:
        yield Ramify(lab, tmp_path)


@pytest.fixture(scope="session", params=["virtual", "ssh"])
def either_machine(request):
    return request.getfixturevalue("shared_lab") if request.param == "ssh" else Machine()


@pytest.fixture
def anywhere(either_machine, tmp_path):
    """Runs the test twice: with virtual hosts, and with hosts reached by ssh."""
    return Ramify(either_machine, tmp_path)


@pytest.fixture(params=["root", "user"])
def user(request):
    """Runs the test twice: as root, and as an ordinary user."""
    return User.root() if request.param == "root" else User.ordinary()


@contextmanager
def ramify_as(user, machine):
    """Ramify in cgroups of the test's own, where it shows if a step leaves one behind."""
    with user.directory() as cwd, new_parent_cgroups() as parents:
        yield Ramify(machine, cwd, public_ramify(), user, parents)


@pytest.fixture
def in_cgroups(user):
    """Ramify on this machine, as each user."""
    with ramify_as(user, Machine()) as ramify:
        yield ramify


@pytest.fixture(scope="session")
def best_machine(request):
    return request.getfixturevalue("shared_lab") if os.geteuid() == 0 else Machine()


@pytest.fixture
def site(user, best_machine):
    """Ramify as each user, on the shared lab. Without root, on virtual hosts."""
    with ramify_as(user, best_machine) as ramify:
        yield ramify


@pytest.fixture
def own_site(user):
    """Ramify as each user, on three hosts that the test may change."""
    with open_lab(3) as lab, ramify_as(user, lab) as ramify:
        yield ramify


@pytest.fixture
def laptop(tmp_path):
    """A shell on this machine, with no cluster."""
    return Shell(Machine(), tmp_path)


@pytest.fixture
def login(shared_lab, tmp_path):
    """A shell on the login host of eight hosts, with no cluster."""
    return Shell(shared_lab, tmp_path)


@pytest.fixture(scope="module")
def recorded_cluster(tmp_path_factory):
    state = tmp_path_factory.mktemp("cluster")
    with open_lab(8) as lab:
        shell = Shell(lab, state, {"RAMIFY_CLUSTER": str(state / "state")})
        shell.run(f"ramify up --config {CLUSTERS}/nodes.conf")
        yield shell
        shell.run("ramify down")


@pytest.fixture
def queue_login(recorded_cluster, tmp_path):
    """A shell beside a cluster like the one on which Slurm's behaviour was recorded."""
    yield Shell(recorded_cluster.machine, tmp_path, recorded_cluster.variables)
    recorded_cluster.run("scancel --me; ramify wait || true")
