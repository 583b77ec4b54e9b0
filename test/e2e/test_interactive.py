"""Shells and debuggers in a step, and the user's terminal."""

import os
import signal
import termios
from contextlib import contextmanager

import pytest
from lab.programs import mpi_program
from queue_harness import finish

SHELL = "bash --norc"


class Terminal:
    """The user's side of a terminal on which a command runs."""

    def __init__(self, master):
        self.master, self.unread = master, b""

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        while text.encode() not in self.unread:
            self.unread += os.read(self.master, 65536)
        self.unread = self.unread.split(text.encode(), 1)[1]

    def run(self, command, expected, status=0):
        self.type(f"{command}; echo status=$?.\n")
        self.expect(expected)
        self.expect(f"status={status}.")


@contextmanager
def on_terminal(shell, command, status):
    """Checks the command's status, and that it leaves the terminal's modes as they were."""
    master, slave = os.openpty()
    try:
        termios.tcsetwinsize(master, (30, 100))
        modes = termios.tcgetattr(master)
        process = shell.start(f"exec env --default-signal setsid --ctty --wait {command} "
                              f"<>{os.ttyname(slave)} >&0 2>&0")
        yield Terminal(master)
        finish(process, status)
        assert termios.tcgetattr(master) == modes
    finally:
        os.close(master)
        os.close(slave)


@pytest.mark.parametrize("launcher, mpi", [
    ("srun --pty", "ompi4"), ("srun --pty", "mpich4"), ("mpirun -n 1", "ompi5"),
    ("mpirun -n 1", "mpich5"),
])
def test_a_shell_outlives_its_programs_and_gives_the_status(laptop, launcher, mpi):
    program = mpi_program("last_words", mpi)
    with on_terminal(laptop, f"{launcher} {SHELL}", 0) as terminal:
        for ending, status in [("abort", 7), ("", 0), ("crash", 137)]:
            terminal.run(f"{program} {ending}", "world of 1", status)
        terminal.type("exit 0\n")


def test_a_program_runs_alone_in_the_shell_of_several_tasks(laptop):
    with on_terminal(laptop, f"srun -n 2 --pty {SHELL}", 5) as terminal:
        terminal.run(mpi_program("last_words", "mpich4"), "world of 1")
        terminal.type("exit 5\n")


def test_size_and_keys_reach_a_terminal_on_another_host(queue_login):
    with on_terminal(queue_login, f"srun -w n2 --pty {SHELL}", 0) as terminal:
        terminal.run("stty size", "30 100")
        # dash uses vfork, and so cannot be stopped if Ctrl-Z reaches its child before the exec.
        terminal.type("""bash -c 'trap "stty size" WINCH; echo up$((1))
                                  while :; do sleep 0.01; done'\n""")
        terminal.expect("up1")
        termios.tcsetwinsize(terminal.master, (41, 132))
        terminal.expect("41 132")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.type("kill -KILL %1; wait %1; sh -c 'echo up$((2)); exec sleep 1000'\n")
        terminal.expect("up2")
        terminal.type("\x03")
        terminal.expect("^C")
        terminal.run("echo was$?", "was130")
        terminal.type("exit\n")


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGALRM])
def test_the_terminal_is_restored_when_a_signal_ends_the_launcher(laptop, number):
    command = "sh -c 'echo $$ >pid; exec srun --pty sh -c \"echo up; exec sleep 1000\"'"
    with on_terminal(laptop, command, 128 + number) as terminal:
        terminal.expect("up")
        os.kill(int((laptop.cwd / "pid").read_text()), number)


def test_gdb_runs_a_program_again_after_it_has_aborted(laptop):
    output = laptop.run("mpirun -n 1 gdb -batch -nx -iex 'set auto-solib-add off' -ex 'run abort' "
                        f"-ex 'run again' {mpi_program('last_words', 'ompi4')}")
    assert output.lines.count("world of 1") == 2
    assert output.message.endswith("runs on, but its MPI program has aborted with code 7")


def test_a_script_runs_several_programs_on_each_rank(login):
    programs = [mpi_program("last_words", mpi) for mpi in ["mpich5", "mpich5", "ompi4", "ompi4"]]
    output = login.run(f"mpirun -H n1,n2 sh -ec '{'; '.join(map(str, programs))}'")
    assert output.lines.count("world of 2") == 4
