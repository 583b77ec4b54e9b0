"""ps, stacks and debuggers.

Tests that name no step run in a lab, where they cannot see those of other tests.
"""

import json
import os
import re
import signal
import subprocess
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest
from harness import WAIT, Step, python, sh
from lab import SANITIZER_REPORTS, Unavailable
from lab.processes import Process, wait_until
from lab.programs import RAMIFY, TOP, mpi_program, public_ramify
from lab.users import User
from queue_harness import finish, running, until_opened
from shell_harness import COMPAT, Shell

TELL_PID = sh(f'echo "$RAMIFY_RANK $$"; {WAIT}')
TERMINATED = 128 + signal.SIGTERM

# Each rank does what the argument of its number says, and waits.
ODD_PROGRAM = """
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <pthread.h>
#include <unistd.h>
void* rest(void* unused) { for (;;) pause(); }
int main(int argc, char** argv) {
  const char* role = argv[1 + atoi(getenv("RAMIFY_RANK"))];
  pthread_t thread;
  if (!strcmp(role, "private")) prctl(PR_SET_DUMPABLE, 0);
  if (!strcmp(role, "debugged")) ptrace(PTRACE_TRACEME, 0, 0, 0);
  if (!strcmp(role, "threaded")) pthread_create(&thread, NULL, rest, NULL);
  dprintf(1, "ready\\n");
  if (!strcmp(role, "gone")) return 0;
  if (!strcmp(role, "stopped")) raise(SIGSTOP);
  /* Until its child has read a byte, nothing but SIGKILL interrupts the parent. */
  if (!strcmp(role, "stuck") && vfork() == 0) _exit(read(0, &thread, 1));
  rest(NULL);
}
"""


@pytest.fixture(scope="module")
def odd_program():
    with User.current().directory() as directory:
        directory.chmod(0o755)
        (directory / "odd.c").write_text(ODD_PROGRAM)
        subprocess.run(["cc", "-g", "-w", "odd.c", "-o", "odd", "-pthread"], cwd=directory,
                       check=True)
        yield directory / "odd"


def ask(ramify, line, status=0):
    command = [*ramify.user.become(), ramify.executable, *line.split()]
    return finish(ramify.machine.start(command, cwd=ramify.cwd, stdout=PIPE, stderr=PIPE), status)


def query(ramify, line, status=0):
    return json.loads(ask(ramify, f"{line} --json", status).stdout)


def await_column(ramify, field, values, step=""):
    wait_until(lambda: [rank[field] for rank in query(ramify, f"ps {step}")["ranks"]] == values)


def functions(stack):
    return [frame["function"] for frame in stack["frames"]]


def end(step):
    step.launcher.signal(signal.SIGTERM)
    step.finish(TERMINATED)


def read_pids(step, count):
    return [pid for _, pid in sorted(tuple(map(int, line.split()))
                                     for line in step.read_lines(count))]


# ps

def test_ps_lists_every_rank(cluster):
    step = cluster.start("-H n[1-3]:2 --layout cyclic --fanout 1", TELL_PID)
    pids = read_pids(step, 6)
    await_column(cluster, "program", ["sleep"] * 6)
    await_column(cluster, "state", ["sleeping"] * 6)

    ranks = query(cluster, "ps")["ranks"]
    assert [(rank["rank"], rank["host"], rank["pid"]) for rank in ranks] == [
        (rank, f"n{rank % 3 + 1}", pid) for rank, pid in enumerate(pids)]
    table = ask(cluster, "ps").stdout.decode().splitlines()
    assert table[0].split() == ["RANK", "HOST", "PID", "STATE", "MEMORY", "FENCE", "PROGRAM"]
    assert re.fullmatch(rf"4 +n2 +{pids[4]} +sleeping +[\d.]+ [KM]iB +- +sleep", table[5])
    end(step)


def test_ps_sees_through_a_wrapper(site):
    hog = python("""
        import os, time
        held = b"x" * 50_000_000
        print(0, os.getpid(), flush=True)
        time.sleep(1000)""")
    step = site.start("-n 1", [*sh('"$@"; echo done'), "-", *hog])
    pid, = read_pids(step, 1)
    rank, = query(site, f"ps {launcher_pid(step)}")["ranks"]
    assert (rank["pid"], rank["program"]) == (pid, "python3")
    assert rank["wrapper_pid"] not in (None, pid)
    assert 50e6 < rank["memory_bytes"] < 100e6
    end(step)


def launcher_pid(step):
    """As its own machine numbers it."""
    status = Path(f"/proc/{step.launcher.pid}/status").read_text()
    return re.findall(r"^NSpid:.*\t(\d+)$", status, re.M)[0]


@pytest.mark.parametrize("mpi", ["ompi4", "mpich4"])
def test_ps_shows_who_is_in_a_fence(cluster, mpi):
    """The first host waits as a whole, and the second for one of its own ranks."""
    step = cluster.start("-H n[1-2]:2", [*sh(f'[ $RAMIFY_RANK = 3 ] && echo && {WAIT}; exec "$0"'),
                                         mpi_program("hello", mpi)])
    step.read_lines(1)
    await_column(cluster, "in_fence", [True, True, True, False])
    await_column(cluster, "missing_from_fence", [False, False, False, True])
    end(step)


# Which step

def test_the_user_is_told_how_to_choose(cluster):
    assert "no step running on this machine" in ask(cluster, "stacks", 125).message
    first = cluster.start("-n 1", sh(f"echo $RAMIFY_JOB; {WAIT}"))
    job, = first.read_lines(1)
    second = cluster.start("-n 2", TELL_PID)
    second.read_lines(2)

    pids = [launcher_pid(first), launcher_pid(second)]
    refusal = ask(cluster, "ps", 125)
    assert refusal.message == ("you have 2 steps running here. Choose one by its launcher's pid, "
                               f"as in 'ramify ps {pids[0]}':")
    assert [line.split()[0] for line in refusal.stderr.splitlines()[2:]] == pids
    assert [step["size"] for step in query(cluster, "ps --steps")] == [1, 2]
    assert [query(cluster, f"ps {name}")["size"] for name in [*pids, job, f"{job}.0"]] == [
        1, 2, 1, 1]
    assert Shell(cluster.machine, cluster.cwd).text(f"""
        . {TOP}/scripts/completion.bash
        COMP_WORDS=(ramify stacks ''); COMP_CWORD=2 _ramify; echo "${{COMPREPLY[@]}}"
        """).split() == pids
    assert ask(cluster, "ps x", 125).message.startswith("none of your steps here is 'x'")
    end(second)
    first.launcher.signal(signal.SIGTERM)
    first.wait(TERMINATED)
    assert query(cluster, "ps --steps") == []


@pytest.mark.parametrize("launch, status", [
    ("srun -n 2 --task-prolog /bin/true", 137), ("mpirun -H n1,n2", 143)])
def test_steps_of_the_compatible_commands(cluster, odd_program, launch, status):
    name, *options = launch.split()
    step = Step(cluster.machine, [COMPAT / name, *options, odd_program, "-", "-"], cluster.cgroups,
                cwd=cluster.cwd)
    step.read_lines(2)
    await_column(cluster, "state", ["sleeping"] * 2)
    listing = query(cluster, "ps")
    assert listing["program"] == str(odd_program)
    assert [rank["program"] for rank in listing["ranks"]] == ["odd"] * 2
    stack, = query(cluster, "stacks")["stacks"]
    assert (stack["ranks"], functions(stack)[-2:]) == ([0, 1], ["rest", "main"])
    step.processes.named(name)[0].signal(signal.SIGTERM)
    step.finish(status)


@pytest.mark.parametrize("word", ["valet", "rank-wrapper"])
@pytest.mark.parametrize("launch", ["srun", "srun --task-prolog /bin/true"])
def test_arguments_that_look_like_the_rank_wrappers_are_the_programs(local, launch, word):
    program = local.cwd / "program"
    program.write_text('#!/bin/sh\necho "$@"; read go\n')
    program.chmod(0o755)
    name, *options = launch.split()
    step = Step(local.machine, [COMPAT / name, *options, program, word, "a", "b"], local.cgroups,
                cwd=local.cwd)
    assert step.read_lines(1) == [f"{word} a b"]
    assert query(local, f"ps {step.processes.named(name)[0].pid}")["program"] == str(program)
    step.finish(input=b"\n")


def test_step_of_a_cluster(cluster):
    with running(cluster) as queue:
        launch = queue.start("run -N 2", *sh("echo $RAMIFY_JOB; read go || true"))
        job = launch.stdout.readline().decode().strip()
        assert [rank["host"] for rank in query(cluster, f"ps {job}.0")["ranks"]] == ["n1", "n2"]
        finish(launch)


def test_step_of_a_batch_job_is_seen_from_its_first_node(cluster):
    (cluster.cwd / "job.sh").write_text(f"#!/bin/sh\nramify run sh -c '{until_opened()}'\n")
    with running(cluster) as queue:
        job = queue.text("submit -N 2 job.sh").strip()
        wait_until((cluster.cwd / f"began-{job}").exists)
        assert "first node" in ask(cluster, "ps", 125).message
        answer = json.loads(queue.text(f"run --job {job} --overlap -n 1 ramify ps --json"))
        assert [rank["host"] for rank in answer["ranks"]] == ["n1", "n2"]
        (cluster.cwd / "gate").touch()
        queue.do(f"wait {job}")


def test_another_user_gets_nothing(cluster):
    step = cluster.start("-n 1", TELL_PID)
    step.read_lines(1)
    name, = set(re.findall(r"@(ramify/step/\S+)", cluster.machine.run(["cat", "/proc/net/unix"])))
    call = [*python("""
        import socket, sys
        control = socket.socket(socket.AF_UNIX)
        control.connect("\\0" + sys.argv[1])
        control.shutdown(socket.SHUT_WR)
        print(len(control.recv(4096)))"""), name]
    stranger = User.ordinary().become()
    assert int(cluster.machine.run(call)) > 0
    assert int(cluster.machine.run([*stranger, *call])) == 0
    assert cluster.machine.run([*stranger, public_ramify(), "ps", "--steps", "--json"]) == "[]\n"
    end(step)


def test_stopped_launcher_is_reported(local):
    step = local.start("-n 1", TELL_PID)
    step.read_lines(1)
    launcher = step.launcher
    launcher.signal(signal.SIGSTOP)
    wait_until(launcher.is_stopped)
    assert ask(local, f"ps {launcher.pid}", 125).message == (
        f"the launcher, process {launcher.pid}, is stopped. Resume it with 'fg'")
    launcher.signal(signal.SIGCONT)
    assert len(query(local, f"ps {launcher.pid}")["ranks"]) == 1
    end(step)


@pytest.mark.slow
def test_silent_host_is_named_and_the_others_are_shown(local):
    step = local.start("--virtual-hosts 3 --fanout 1 --link-timeout 0",
                       sh(f'echo "$RAMIFY_RANK $PPID"; {WAIT}'))
    agent = Process(read_pids(step, 3)[2], "agent")
    agent.signal(signal.SIGSTOP)
    wait_until(agent.is_stopped)
    output = ask(local, f"ps {step.launcher.pid} --json", status=1)
    assert output.message.startswith("v3 did not answer")
    answer = json.loads(output.stdout)
    assert ([rank["rank"] for rank in answer["ranks"]], answer["silent_hosts"]) == ([0, 1], ["v3"])
    agent.signal(signal.SIGCONT)
    assert len(query(local, f"ps {step.launcher.pid}")["ranks"]) == 3
    end(step)


# stacks

@pytest.mark.parametrize("mpi", ["ompi4", "mpich4"])
def test_stacks_singles_out_the_rank_that_skipped_a_barrier(cluster, mpi):
    step = cluster.start("-H n1:2,n2:2,n3 --fanout 1", [mpi_program("skip_barrier", mpi), "3"])
    step.read_lines(5)
    await_column(cluster, "in_fence", [False, False, False, True, False])  # In MPI_Finalize.
    wait_until(lambda: [functions(stack) == ["MPI_Barrier", "main"]
                        for stack in query(cluster, "stacks")["stacks"]] == [True, False])

    answer = query(cluster, "stacks")
    waiting, odd = answer["stacks"]
    assert (waiting["ranks"], functions(waiting)) == ([0, 1, 2, 4], ["MPI_Barrier", "main"])
    assert (odd["ranks"], odd["hosts"], answer["odd_ranks"]) == ([3], ["n2"], [3])
    assert "mpi_finalize" in functions(odd)[0].lower()
    assert ask(cluster, "stacks").stdout.decode().endswith(
        "\nThe odd one out is rank 3 on n2: the other 4 are in MPI_Barrier.\n")
    assert all(len(stack["frames"]) > 2 for stack in query(cluster, "stacks --full")["stacks"])
    end(step)


def test_spawned_ranks_are_shown_too(cluster):
    step = cluster.start("-H n1:3,n2:2 -n 2", [mpi_program("skip_barrier", "ompi4"), "1", "3"])
    step.read_lines(5)
    assert [(rank["rank"], rank["spawn"], rank["rank_in_world"], rank["host"])
            for rank in query(cluster, "ps")["ranks"]] == [
        (0, 0, 0, "n1"), (1, 0, 1, "n1"), (2, 1, 0, "n1"), (3, 1, 1, "n2"), (4, 1, 2, "n2")]
    assert [line.split()[-1] for line in ask(cluster, "ps").stdout.decode().splitlines()] == [
        "SPAWN", "-", "-", "1:0", "1:1", "1:2"]
    wait_until(lambda: ask(cluster, "stacks").stdout.decode().endswith(
        "\nThe odd ones out are ranks 1,3 on n[1-2]: the other 3 are in MPI_Barrier.\n"))
    end(step)


def test_ranks_that_cannot_be_traced_are_reported_and_unharmed(in_cgroups, odd_program):
    roles = ["stuck", "stopped", "debugged", "private", "gone", "threaded"]
    step = in_cgroups.start("--virtual-hosts 2 -n 6 --grace 0", [odd_program, *roles])
    step.read_lines(6)
    pid = step.launcher.pid
    states = ["uninterruptible", "stopped", "sleeping", "sleeping", "exited", "sleeping"]
    await_column(in_cgroups, "state", states, pid)

    stacks = query(in_cgroups, f"stacks {pid} --threads")["stacks"]
    main = {roles[rank]: stack for stack in stacks for rank in stack["ranks"]
            if stack["main_thread"]}
    assert main["stuck"]["remark"].startswith("it is in uninterruptible sleep")
    assert main["stopped"]["remark"] == "stopped by a signal"
    assert main["debugged"]["remark"] == "a debugger is attached to it"
    assert main["gone"]["remark"] == "it has exited"
    if in_cgroups.user.uid != 0:
        assert main["private"]["remark"].startswith("ptrace was refused")
    line = ODD_PROGRAM.splitlines().index("  rest(NULL);") + 1
    assert main["threaded"]["frames"][-1] == {
        "function": "main", "module": "odd", "file": "odd.c", "line": line, "offset": None}
    wait_until(lambda: [[5]] == [
        stack["ranks"] for stack in query(in_cgroups, f"stacks {pid} --threads")["stacks"]
        if not stack["main_thread"] and "rest" in functions(stack)])

    step.tell("")
    await_column(in_cgroups, "state", ["sleeping", *states[1:]], pid)
    step.launcher.signal(signal.SIGKILL)  # The traced rank would hold up any other signal.
    step.finish(-signal.SIGKILL)


@pytest.mark.parametrize("launch", [
    "ramify run -n 2 --timeout 2s --stacks-on-timeout",
    "mpirun -n 2 --oversubscribe --timeout 2 --get-stack-traces"])
def test_timeout_prints_the_stacks_before_it_kills(laptop, odd_program, launch):
    errors = laptop.run(f"{launch} {odd_program} - -", status=124).stderr
    assert re.fullmatch(r"ramify: the stacks at the timeout:\nranks 0-1 on \S+ \(2 ranks\)\n"
                        r".*\n  rest +odd.c:\d+\n  main +odd.c:\d+\n"
                        r"ramify: the step timed out after 2s; .*", errors, re.S)


def test_a_launch_loads_no_libdw(local):
    step = local.start("-n 1", TELL_PID)
    step.read_lines(1)
    ask(local, f"stacks {step.launcher.pid}")
    for process in [step.launcher, *step.processes.named("ramify-agent")]:
        assert "libdw" not in Path(f"/proc/{process.pid}/maps").read_text()
    end(step)


# Debuggers

def gdb(ramify, commands, *target):
    if SANITIZER_REPORTS:
        raise Unavailable("LeakSanitizer does not work under ptrace")
    options = [word for command in commands for word in ("-ex", command)]
    process = ramify.machine.start(
        ["gdb", "-batch", "-nx", "-iex", "set auto-solib-add off", *options, *target],
        cwd=ramify.cwd, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
    return finish(process).stdout.decode()


def table_in(text):
    return [(host, os.path.basename(program), int(pid)) for host, program, pid in re.findall(
        r'host_name = \w+ "(.*?)", executable_name = \w+ "(/.*?)", pid = (\d+)', text)]


PRINT_TABLE = "print *MPIR_proctable@MPIR_proctable_size"


def test_gdb_starts_the_launcher_and_has_the_ranks_before_they_run(cluster):
    text = gdb(cluster, [
        "starti", "set var MPIR_being_debugged = 1", "break MPIR_Breakpoint", "continue",
        "print MPIR_debug_state", PRINT_TABLE,
        'eval "shell cat /proc/%d/maps", MPIR_proctable[2].pid', "continue",
    ], "--args", RAMIFY, "run", "-H", "n1:2,n2", mpi_program("hello", "ompi4"))
    assert "$1 = 1\n" in text and "[stack]" in text and "libmpi" not in text
    assert [entry[:2] for entry in table_in(text)] == [("n1", "hello")] * 2 + [("n2", "hello")]
    assert text.count(" of 3, ") == 3 and "exited normally" in text


def test_gdb_has_even_the_shortest_program_and_hears_of_its_failure(local):
    text = gdb(local, [
        "starti", "set var MPIR_being_debugged = 1", "break MPIR_Breakpoint", "continue",
        PRINT_TABLE, "continue", "print MPIR_debug_state", "print MPIR_debug_abort_string",
        "continue",
    ], "--args", RAMIFY, "run", "false")
    assert [program for _, program, _ in table_in(text)] == ["false"]  # Its path is from /proc.
    assert re.search(r'\$2 = 2\n\$3 = \w+ "rank 0 on \S+ exited with status 1', text)


def test_gdb_attaches_and_finds_the_table_ready(cluster):
    step = cluster.start("-H n1,n2:2", python("""
        import os, time
        os.write(1, f"{os.environ['RAMIFY_RANK']} {os.getpid()}\\n".encode())
        time.sleep(1000)"""))
    pids = read_pids(step, 3)
    ask(cluster, "ps")  # Queries are answered in turn, and the table's is the first.
    table = table_in(gdb(cluster, [PRINT_TABLE], "-p", launcher_pid(step)))
    assert [(host, pid) for host, _, pid in table] == list(zip(["n1", "n2", "n2"], pids))
    end(step)
