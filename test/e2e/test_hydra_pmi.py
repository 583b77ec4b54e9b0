"""What MPICH's programs ask of mpiexec: -pmi-port, singletons and the universe size."""

import socket
from signal import SIGKILL, SIGTERM

import pytest
from conformance import environment
from lab.processes import Descendants
from lab.programs import mpi_program
from lab.users import User
from pmi_wire import Pmi1, Pmi2
from queue_harness import finish, next_message

CLOSING_WRAPPER = "/usr/bin/python3 -c 'import subprocess, sys; subprocess.run(sys.argv[1:])'"

ASK_UNIVERSE = """#!/bin/sh
for request in 'init pmi_version=1' get_universe_size finalize; do
    echo "cmd=$request" >&"$PMI_FD"
    read -r reply <&"$PMI_FD"
    case $reply in *size=*) echo "${reply##*=} $OMPI_UNIVERSE_SIZE" ;; esac
done
"""

# It starts mpiexec as MPICH or Intel MPI does, spawns its first argument, and waits.
SINGLETON = """#!/usr/bin/python3
import os, signal, socket, subprocess, sys
listener = socket.create_server(("127.0.0.1", 0))
port, pid = listener.getsockname()[1], os.getpid() if "intel" in sys.argv else "$$"
subprocess.Popen(f"exec mpiexec -pmi_args {port} default_interface default_key {pid}", shell=True)
pmi = listener.accept()[0].makefile("rw")
if pmi.readline() != "cmd=singinit authtype=none\\n":
    sys.exit(9)
for request in ["cmd=singinit pmi_version=1 pmi_subversion=1 stdio=yes authtype=none",
                f"mcmd=spawn\\nnprocs=1\\nexecname={sys.argv[1]}\\n"
                "preput_key_0=PARENT_ROOT_PORT_NAME\\npreput_val_0=port\\nendcmd"]:
    print(request, file=pmi, flush=True)
    pmi.readline()
signal.pause()
"""


def with_variables(mpi):
    return " ".join(f"{name}={value}" for name, value in environment(mpi).items())


@pytest.mark.parametrize("mpi", ["mpich4", "mpich5", "impi"])
def test_the_port_serves_program_after_program_behind_a_wrapper(laptop, mpi):
    hello = mpi_program("hello", mpi)
    output = laptop.run(f"{with_variables(mpi)} PMI_FD=8 mpiexec -pmi-port -n 2 "
                        f"{CLOSING_WRAPPER} sh -c '{hello} && {hello}'")
    assert output.lines == [f"rank {rank} of 2, 2 on its host" for rank in (0, 0, 1, 1)]
    assert output.stderr == ""


class PortStep:
    """A step of one rank that does nothing, so that the test can connect in its place."""

    def __init__(self, shell):
        self.process = shell.start(
            "exec mpiexec -pmi-port -n 1 sh -c 'echo $PMI_PORT; exec sleep 1000'")
        self.host, self.port = self.process.stdout.readline().decode().strip().split(":")

    def connect(self, protocol=Pmi1):
        return protocol(socket.create_connection((self.host, self.port)).detach())

    def end(self):
        self.process.terminate()
        finish(self.process, 143)


def test_the_port_takes_pmi2_and_one_program_for_each_rank(laptop):
    step = PortStep(laptop)
    first = step.connect(Pmi2)
    Pmi1.send(first, "cmd=init pmi_version=2 pmi_subversion=0")
    assert Pmi1.receive(first)["pmi_version"] == "2"
    assert first.ask("cmd=fullinit;pmirank=0;")["size"] == "1"
    for rank, why in [(0, "another program of rank 0 has yet to call MPI_Finalize"),
                      (1, "its PMI_ID, 1, is not that of a rank which runs on this host")]:
        assert step.connect().ask(f"cmd=initack pmiid={rank}") == {}
        assert next_message(step.process).endswith(f"refused a connection to PMI_PORT: {why}")
    first.finalize()
    assert step.connect().ask("cmd=initack pmiid=0") == {"cmd": "initack"}
    step.end()


def test_the_port_is_on_loopback_and_refuses_other_users(laptop):
    User.root()
    step = PortStep(laptop)
    assert step.host == "127.0.0.1"
    other = User.ordinary()
    client = f"exec 3<>/dev/tcp/{step.host}/{step.port}; echo cmd=initack pmiid=0 >&3; cat <&3"
    assert laptop.text(f"{' '.join(other.become())} bash -c '{client}' || true") == ""
    assert next_message(step.process).endswith(f"it came from another user, uid {other.uid}")
    step.end()


@pytest.mark.parametrize("mpi", ["mpich5", "impi", "ompi4"])
def test_a_singleton_spawns(laptop, mpi):
    """Open MPI starts a daemon of its own, which Ramify's commands must not hide."""
    started = Descendants()
    output = laptop.run(f"{with_variables(mpi)} {mpi_program('singleton', mpi)}")
    assert "the child sent 42" in output.lines  # UCX prints warnings there too.
    assert output.messages == []
    assert all(process.ends_within(5) for process in started)


def test_a_singleton_that_dies_takes_its_children_on_other_hosts_along(login):
    login.write("singleton", SINGLETON)
    login.write("child", "#!/bin/sh\nhostname; exec sleep 1000\n")
    login.write("hosts", "n2\n")
    started = Descendants()
    shell = login.start("HYDRA_HOST_FILE=hosts ./singleton ./child; exit")
    assert shell.stdout.readline() == b"n2\n"
    started.named("singleton")[0].signal(SIGKILL)
    assert "rank 0 on login" in finish(shell, 128 + SIGKILL).message
    assert all(process.ends_within(5) for process in started)


@pytest.mark.parametrize("mpi", ["mpich", "intel"])
def test_a_childs_failure_ends_the_singleton(laptop, mpi):
    laptop.write("singleton", SINGLETON)
    output = laptop.run(f"./singleton false {mpi}; exit", 128 + SIGTERM)
    assert "(rank 0 of spawn 1)" in output.message


def test_a_singleton_does_not_wait_for_an_mpiexec_that_failed(laptop):
    laptop.write("singleton", SINGLETON)
    assert "absent" in laptop.run("HYDRA_HOST_FILE=absent ./singleton true", 9).message


@pytest.mark.parametrize("line, sizes", [
    ("mpiexec -host localhost:5 -n 1", "-1 5"),
    ("mpirun -host localhost:5 -n 1", "-1 5"),
    ("mpiexec -usize 9 -n 1", "9 9"),
    ("MPIEXEC_UNIVERSE_SIZE=7 mpiexec -n 1", "7 7"),
    ("srun -n 1", "1 1"),
    ("ramify run -H localhost:5 -n 1", "5 5"),
])
def test_each_command_gives_its_own_universe_size(laptop, line, sizes):
    laptop.write("ask", ASK_UNIVERSE)
    assert laptop.run(f"{line} ./ask").lines == [sizes]
