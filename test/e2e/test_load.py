"""More clients than the controller, or a node daemon, has descriptors for."""

import fcntl
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from lab.machines import Machine
from lab.processes import Descendants, wait_until
from queue_harness import finish
from shell_harness import Shell

NOTICE = "too few file descriptors"


@pytest.fixture
def gate(tmp_path):
    """The script ./gated ends once this file is closed."""
    with open(tmp_path / "gate", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


@pytest.fixture
def processes():
    return Descendants()


@pytest.fixture
def cramped(tmp_path, gate, processes):
    """A shell beside a cluster whose processes have 64 descriptors."""
    shell = Shell(Machine(), tmp_path, {"RAMIFY_CLUSTER": str(tmp_path / "state")})
    shell.write("nodes.conf", "NodeName=n1 CPUs=32\n")
    shell.write("out", "")
    shell.write("gated", "#!/bin/sh\necho begun >>out; exec flock --shared gate true\n")
    shell.run("ulimit -n 64; ramify up --config nodes.conf --virtual-hosts")
    yield shell
    shell.run("ramify down")


def count(shell, text):
    return (shell.cwd / "out").read_text().count(text)


@contextmanager
def idle_connections(process):
    """Connects to the port of one of the cluster's processes, and sends nothing."""
    own = {fd.resolve().name for fd in Path(f"/proc/{process.pid}/fd").iterdir()}
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
    port = next(row[1][-4:] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own)
    with ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(socket.create_connection(("127.0.0.1", int(port, 16))))
        yield


def test_waiting_steps_take_turns_and_leave_room_for_other_commands(cramped, gate):
    cramped.run("""sbatch -n 2 -o out --open-mode append --wrap '
                   for i in $(seq 60); do srun -n 1 ./gated & done; wait'""")
    wait_until(lambda: count(cramped, NOTICE) >= 30)
    cramped.run("sbatch --hold --wrap true && scancel 2 && srun true")
    assert cramped.text("squeue -h -o %i") == "1\n"
    gate.close()
    cramped.run("ramify wait 1")
    assert count(cramped, "begun") == 60
    assert count(cramped, NOTICE) <= 60


def test_a_step_runs_and_can_be_cancelled_while_its_launcher_has_no_link(cramped):
    cramped.run("""sbatch -o out --open-mode append --wrap '
                   for i in $(seq 35); do srun --overlap ./gated & done; wait'""")
    wait_until(lambda: count(cramped, "begun") == 35)
    cramped.run("scancel 1.{0..34}; ramify wait 1")
    assert count(cramped, NOTICE) > 0
    assert count(cramped, "was cancelled by") == 35


def test_waiting_allocations_are_queued_and_all_hear_that_the_cluster_went_down(cramped):
    cramped.run("sbatch --hold --wrap true")
    clients = cramped.start(
        "for i in $(seq 30); do salloc --hold true & ramify wait 1 & done 2>>out; wait")
    wait_until(lambda: count(cramped, "is held") == 60)
    assert cramped.text("squeue -h | wc -l") == "31\n"
    cramped.run("ramify down")
    finish(clients)
    assert (count(cramped, "took the cluster down"), count(cramped, "has gone down")) == (30, 30)
    cramped.run("ramify up --config nodes.conf --virtual-hosts")


def test_idle_connections_and_many_jobs_starve_no_controller_or_daemon(cramped, gate, processes):
    controller, daemon = processes.named("ramify-control")[0], processes.named("ramify-node")[0]
    with idle_connections(controller), idle_connections(daemon):
        cramped.run("srun true && sbatch -o /dev/null -a 1-32 ./gated")
        wait_until(lambda: count(cramped, "begun") == 16)
        assert "only 16 jobs at once" in cramped.text("ramify nodes")
        gate.close()
        cramped.run("ramify wait 2")
    assert count(cramped, "begun") == 32
