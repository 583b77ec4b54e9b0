"""What ranks print, save and trap as a step ends is not lost."""

import os
import signal

import pytest
from lab.programs import mpi_program
from queue_harness import finish, next_message

# bash loses its trap for SIGTERM if SIGCONT comes with it.
TRAPS = """\
    #!/bin/bash
    trap 'echo term; exit' TERM
    trap : CONT
    (echo $$ >pid.new; mv pid.new pid; exec sleep 1000) &
    while :; do wait; done
"""
AWAIT_PID = "until [ -e pid ]; do sleep 0.01; done"


@pytest.mark.parametrize("mpi, launcher", [("ompi4", "mpirun -H n1,n2"), ("ompi5", "mpiexec -n 1")])
def test_what_open_mpi_printed_before_it_died_arrives(login, mpi, launcher):
    assert login.text(f"{launcher} {mpi_program('last_words', mpi)} crash", 137).startswith("world")


@pytest.mark.parametrize("launcher, is_terminal", [
    ("mpirun", True), ("mpirun --output-filename logs:nocopy", True), ("srun -u", True),
    ("mpirun --stream-buffering 2", False), ("mpiexec -ppn 1", False), ("ramify run", False),
])
def test_which_launchers_give_ranks_a_pty(laptop, launcher, is_terminal):
    laptop.run(f"{launcher} -n 1 sh -c 'test -t 1 -a ! -t 0 -a ! -t 2'", 0 if is_terminal else 1)


def test_the_pty_changes_no_byte(laptop):
    (laptop.cwd / "data").write_bytes(data := bytes(range(256)) * 1000 + b"\r\n\n")
    assert laptop.run("mpirun -n 1 cat data").stdout == data


def test_a_host_without_a_free_pty_says_so(login):
    output = login.run("""unshare --mount sh -c '
        mount -t devpts -o newinstance,max=1 devpts /dev/pts
        mount --bind /dev/pts/ptmx /dev/ptmx
        mpirun -n 3 echo hello'""")
    assert output.lines == ["hello"] * 3
    assert output.message.endswith("no pty is left. Raise the sysctl kernel.pty.max")


@pytest.mark.parametrize("launcher, ending, status, cause", [
    ("mpirun", "late-signal", 137, "was killed by SIGKILL"),
    ("mpiexec", "late-code", 3, "exited with status 3"),
])
def test_mpich_finishes_saving_after_a_rank_has_failed(laptop, launcher, ending, status, cause):
    os.mkfifo(laptop.cwd / "gate")
    step = laptop.start(f"{launcher} -n 2 {mpi_program('last_words', 'mpich4')} {ending} <gate")
    with open(laptop.cwd / "gate", "w"):
        assert next_message(step).endswith(f"{cause}. The other ranks run on")
    assert finish(step, status).lines == ["saved", "world of 2"]


def test_a_code_without_mpi_ends_the_others_only_under_open_mpi(laptop):
    ranks = "-n 1 sh -c 'cat; echo saved' : -n 1 sh -c 'exit 3' <gate"
    os.mkfifo(laptop.cwd / "gate")
    step = laptop.start(f"mpiexec {ranks}")
    with open(laptop.cwd / "gate", "w"):
        assert next_message(step).endswith("The other ranks run on")
    assert finish(step, 3).lines == ["saved"]
    assert laptop.text(f"mpirun {ranks.replace('<', '<>')}", 3) == ""


@pytest.mark.parametrize("signals", [
    pytest.param("kill $!", id="running"),
    pytest.param("kill -STOP $(<pid); until grep -q stopped /proc/$(<pid)/status; do :; done; "
                 "kill $!", id="stopped"),
    pytest.param("kill $!; kill -CONT $!", id="as-timeout-does"),
])
def test_a_ranks_trap_sees_sigterm(laptop, signals):
    laptop.write("rank", TRAPS)
    assert laptop.text(f"mpirun -n 1 ./rank & {AWAIT_PID}; {signals}; wait $!", 143) == "term\n"


def test_a_batch_scripts_trap_sees_scancel(queue_login):
    queue_login.write("job", TRAPS)
    queue_login.run(f"j=$(sbatch --parsable -o out job); {AWAIT_PID}; scancel $j; ! ramify wait $j")
    assert (queue_login.cwd / "out").read_text().endswith("term\n")


@pytest.mark.parametrize("launcher, names", [
    ("mpirun --forward-signals winch", "USR1 USR2 ABRT ALRM CONT URG XCPU WINCH"),
    ("mpiexec", "USR1 ALRM QUIT"),
])
def test_the_peers_signals_are_forwarded(laptop, launcher, names):
    laptop.write("rank", """\
        #!/usr/bin/python3 -IS
        import signal, sys
        expected = [signal.Signals[f"SIG{name}"] for name in sys.argv[1:]]
        signal.pthread_sigmask(signal.SIG_BLOCK, expected)
        for number in expected:
            print(f"awaits {number.name}", flush=True)
            signal.sigwait([number])
    """)
    step = laptop.start(f"exec {launcher} -n 1 ./rank {names}")
    for name in names.split():
        assert step.stdout.readline() == f"awaits SIG{name}\n".encode()
        step.send_signal(signal.Signals[f"SIG{name}"])
    assert finish(step).messages == []
