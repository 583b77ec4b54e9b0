"""`ramify doctor` on healthy hosts, and on hosts with a fault."""

import json
import os
import pty
import signal
from contextlib import suppress

import pytest

from lab.machines import open_lab
from lab.processes import Descendants, wait_until
from lab.programs import RAMIFY, mpi_environment, mpi_program, program_with_library
from queue_harness import Queue, finish
from shell_harness import Shell


@pytest.fixture
def own_login(tmp_path):
    """A shell on the login host of three hosts that the test may change."""
    with open_lab(3) as lab:
        yield Shell(lab, tmp_path)


def doctor(shell, options, status=0):
    """Returns the report, and checks that nothing is left."""
    files, processes = shell.machine.temporary_files(), Descendants()
    report = shell.text(f"ramify doctor {options}", status)
    assert [process for process in processes if not process.ends_within(5)] == []
    assert shell.machine.temporary_files() == files
    return report


def command_in(report):
    return report.split("To reproduce:\n")[1].splitlines()[0]


def test_healthy_hosts_from_a_moved_prefix(login):
    login.run(f"cmake --install {RAMIFY.parents[1]} --prefix $PWD/first && mv first 'the prefix'")
    output = login.run("""
        mkdir cache
        XDG_CACHE_HOME=$PWD/cache PATH=/run/lab/bin:/usr/bin \\
          'the prefix'/bin/ramify doctor -H n1:2,n2:1 --mpicc mpicc.openmpi --json
        rmdir cache""")
    report = json.loads(output.stdout)
    assert report["healthy"] and report["problems"] == report["differences"] == []
    assert [host["slots"] for host in report["hosts"]] == [2, 1]
    assert {check["state"] for check in report["checks"]} == {"passed"}
    assert report["startup"]["mpi_seconds"] > 0
    assert "running the program across hosts" in output.messages


@pytest.mark.parametrize("mpi", ["mpich5", "impi"])
def test_healthy_hosts_with_another_mpi(login, mpi):
    login.variables = mpi_environment(mpi)
    report = doctor(login, f"-H n1:2,n2:1 --program {mpi_program('hello', mpi)}")
    assert "Start-up with 2 ranks on n1" in report and "\nHealthy: " in report


def test_a_crash_on_one_host_above_some_count(login):
    login.write("wrapper", f"""\
        #!/bin/sh
        if [ "$(hostname)" = n2 ] && [ $RAMIFY_LOCAL_RANK = 6 ]; then
          echo 'no room for a seventh' >&2
          kill -SEGV $$
        fi
        exec {mpi_program('hello', 'ompi4')}""")
    login.variables = {"OMPI_MCA_mtl": "^ofi,psm,psm2"}  # Only to save the test's time.
    report = doctor(login, "-H n[1-3]:8 --program ./wrapper", status=1)
    assert report.splitlines()[:4] == [
        "n2: SIGSEGV with 7 ranks or more (6 pass); the launcher and PMI are fine",
        "  rank 6 on n2 was killed by SIGSEGV",
        "  Last output, by rank:",
        "    6: no room for a seventh"]
    assert report.endswith("Found 1 problem. Fine: n[1,3].\n")
    login.run(command_in(report), status=128 + signal.SIGSEGV)


def test_a_missing_library_and_one_that_differs(own_login):
    program, library = program_with_library()
    own_login.run("echo 'int solve(void) { return 0; }' | cc -shared -xc - -o libsolve.so")
    for host, tail in [("n1", b""), ("n3", b"another build")]:
        own_login.machine.path(f"/run/lab/tmp/{library.name}", host).write_bytes(
            (own_login.cwd / library.name).read_bytes() + tail)
    own_login.write("wrapper", f"#!/bin/sh\nLD_LIBRARY_PATH=/run/lab/tmp exec {program}")

    report = json.loads(doctor(own_login, "-H n[1-3] --program ./wrapper --json", status=1))
    [problem], [difference] = report["problems"], report["differences"]
    assert problem["summary"].startswith("n2: cannot load the shared library 'libsolve.so'")
    assert (problem["kind"], problem["hosts"]) == ("missing_library", ["n2"])
    assert difference["what"] == "library libsolve.so"
    assert [value["hosts"] for value in difference["values"]] == [["n1"], ["n3"]]


@pytest.mark.slow
def test_hosts_that_hang(login):
    """One hangs in ssh and one in the program. They run in parallel, since both must time out."""
    login.write("remote", '#!/bin/sh\n[ $1 = n3 ] && exec sleep 1000\nexec ssh "$@"')
    login.write("wrapper", "#!/bin/sh\n[ $RAMIFY_HOST != n2 ] || { echo stuck; exec sleep 1000; }")
    in_ssh = login.start("RAMIFY_SSH=./remote ramify doctor -H n[1-3] --program true")
    in_program = login.text("ramify doctor -H n[1-3] --program ./wrapper", status=1)
    assert in_program.startswith("n2: hangs with 1 rank; the launcher and PMI are fine\n")
    assert "0: stuck" in in_program and "--timeout" in command_in(in_program)
    assert in_program.endswith("Found 1 problem. Fine: n[1,3].\n")
    report = finish(in_ssh, status=1).stdout.decode()
    assert report.startswith("n3: hangs or is down: remote gave no answer in 20s\n")
    assert report.endswith("Found 1 problem. Fine: n[1-2].\n")


@pytest.mark.parametrize("route", ["blackhole", "via nobody"])
def test_a_pair_that_cannot_reach_each_other(own_login, route):
    """The kernel refuses the first at once, and loses the second's packets in silence."""
    for host, other in [("n1", "10.77.0.3"), ("n3", "10.77.0.1")]:
        own_login.machine.run(
            ["ip", "route", "add", "blackhole", other] if route == "blackhole" else
            ["ip", "neighbour", "add", other, "lladdr", "02:00:00:00:00:01", "dev", "eth0"], host)
    report = doctor(own_login, "-H n[1-3]:1 --program true", status=1)
    assert report.startswith("n1 and n3: cannot reach each other over TCP (")
    assert report.endswith("Found 1 problem. Fine: n2.\n")
    if route == "blackhole":
        assert "cannot connect to rank 1 (n3)" in own_login.text(command_in(report), status=1)


@pytest.mark.slow
def test_a_pair_that_loses_large_packets(own_login):
    own_login.machine.run(["nft", """table inet mtu { chain input {
        type filter hook input priority 0; ip saddr 10.77.0.3 ip length gt 1000 drop
    }; }"""], "n2")
    report = doctor(own_login, "-H n[1-3]:1 --program true", status=1)
    assert report.startswith("n2 and n3: ") and "large packets are lost" in report


def test_a_program_without_mpi_may_count_its_steps(login):
    assert "Healthy" in doctor(login, "-H n1:2 --program 'echo step 0/1 done'")


def test_the_hello_travels_to_hosts_that_share_no_files(own_login):
    own_login.write("hello.c", """
        #include <stdlib.h>
        int main(void) { return atoi(getenv("RAMIFY_LOCAL_SIZE")) > 2 ? 7 : 0; }""")
    own_login.write("compiler", '#!/bin/sh\nexec cc hello.c -o "$3"')
    report = own_login.text("TMPDIR=/run/lab/tmp MPICC=./compiler ramify doctor -H n1:4,n2:2", 1)
    assert report.startswith("n1: exit status 7 with 3 ranks or more (2 pass)")
    own_login.run(command_in(report), status=7)


def test_only_what_differs_is_shown(own_login):
    own_login.machine.run(["mount", "-o", "remount,size=64M", "/dev/shm"], "n2")
    own_login.write("remote", '#!/bin/sh\n[ $1 = n3 ] && ulimit -n 300\nexec ssh "$@"')
    own_login.run("ramify config detect -H n1,n2,n3 | sed '1s/$/ Gres=gpu:99/' >slurm.conf")
    report = doctor(own_login, "--config slurm.conf --ranks-per-node 1 --program true")
    own_login.variables = {"RAMIFY_SSH": "./remote"}
    limits = doctor(own_login, "-H n1:1,n3:1 --program true").split("\n\n")[0].splitlines()
    shm, gpus = report.split("\n\n")[0].splitlines()[1:]
    assert shm.startswith("  size of /dev/shm: 64 MiB on n2; ")
    assert gpus.endswith(" on n[1-3]; the configuration says 99")
    assert len(limits) == 2 and "limit on open files" in limits[1] and "300 on n3" in limits[1]


def test_a_host_without_ramify_is_not_called_unreachable(login):
    login.write("rsh", "#!/bin/sh\nexec ssh $1 absent/ramify\n")
    login.variables = {"RAMIFY_SSH": f"{login.cwd}/rsh", "RAMIFY_BRING_SELF": "no"}
    assert doctor(login, "-H n1 --program true", status=1).startswith("n1: lacks Ramify")


def test_an_unknown_host_does_not_stop_the_rest(login):
    report = doctor(login, "-H n1,nowhere --program true", status=1)
    assert report.startswith("nowhere: cannot be reached: ssh exited with status 255")
    assert report.endswith("Fine: n1.\n")


def test_ranks_that_never_find_each_other(laptop):
    hello = mpi_program("hello", "mpich4")
    report = doctor(laptop, f"--ranks-per-node 2 --program 'env -i UCX_TLS=self,sm {hello}'", 1)
    assert 'each rank runs as a singleton, "rank 0 of 1"' in report.splitlines()[0]


def test_each_user_on_any_hosts(site):
    report = Queue(site).text(f"doctor {site.hosts(2)} --ranks-per-node 2 --program true")
    assert "'true' never contacted the launcher, so this says nothing of MPI" in report
    assert "\nHealthy: " in report


def test_the_nodes_of_a_cluster_and_of_a_job(laptop):
    reports = laptop.text("""ramify up --virtual-hosts 3 -- sh -c '
        ramify doctor --program true; ramify alloc -N 2 ramify doctor --program true'""")
    assert "work on v[1-3]," in reports and "work on v[1-2]," in reports


@pytest.mark.parametrize("compiler, why", [("no-mpicc", "No such file"), ("cc", "mpi.h")])
def test_without_a_compiler_the_rest_is_checked(laptop, compiler, why):
    note, conclusion = doctor(laptop, f"--mpicc {compiler}", status=2).splitlines()[-2:]
    assert note.startswith("MPI was not checked") and why in note
    assert conclusion.startswith("Incomplete: the launcher and PMI work on ")


def test_ctrl_c_on_a_terminal(laptop):
    laptop.write("wrapper", "#!/bin/sh\ntouch began; exec sleep 1000")
    ours, theirs = pty.openpty()
    processes = Descendants()
    process = laptop.machine.start(
        ["setsid", "--ctty", RAMIFY, "doctor", "--virtual-hosts", "2", "--program", "./wrapper"],
        cwd=laptop.cwd, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    wait_until((laptop.cwd / "began").exists)
    os.write(ours, b"\x03")
    screen = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while block := terminal.read(4096):
            screen += block
    assert process.wait() == -signal.SIGINT
    assert b"\r\33[Kramify: running the program on each host" in screen
    assert screen.endswith(b"\r\33[KStopped by SIGINT. Found 0 problems so far.\r\n")
    assert [process for process in processes if not process.ends_within(5)] == []


@pytest.mark.parametrize("options, complaint", [
    ("n1", "Name hosts with -H"),
    ("--progam a", "Did you mean --program?"),
    ("--program ''", "names no command"),
    ("--timeout 0", "a limit above 0"),
    ("--config absent", "cannot read 'absent'"),
    ("--virtual-hosts 2 -H n1", "makes its own hosts"),
])
def test_mistakes(laptop, options, complaint):
    assert complaint in laptop.run(f"ramify doctor {options}", status=125).message
