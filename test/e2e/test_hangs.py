"""--hang-timeout, and Python's frames.

Each step takes some seconds, mostly in waiting, so a test runs several at once.
"""

import json
import os
import re
import signal
import subprocess
from functools import cache
from textwrap import dedent

import pytest
from harness import python, sh
from lab.processes import wait_until
from lab.programs import RAMIFY, TOP, mpi_compiler, peer, sleep_when_idle
from lab.users import User

HUNG = 124
WATCH = "--hang-timeout 1s --oversubscribe --grace 0"
# A step that Ramify took for hung would have failed after three seconds.
WORK_SECONDS = 4.5
ADVICE = ". If such a wait is normal, raise --hang-timeout"


@pytest.fixture(scope="module")
def ranks():
    """Gives the options and the command for ranks that play these roles of hang_ranks.c."""
    with User.current().directory() as directory:
        directory.chmod(0o755)

        @cache
        def build(mpi, spins):
            program = directory / f"{mpi}-{spins}"
            subprocess.run([*mpi_compiler(mpi), "-O2", "-g", "-pthread", "-o", program,
                            TOP / "test/lab/hang_ranks.c", *([] if spins else [sleep_when_idle()])],
                           check=True)
            return program

        def command(roles, mpi="ompi4", spins=False):
            return [build(mpi, spins), str(WORK_SECONDS), *roles.split()]

        yield command


def verdicts(*steps):
    """What each step says of its hang, without numbers of lines."""
    found = []
    for step in steps:
        message = step.wait(HUNG).messages[-1].removeprefix("the step hung for 1s: ")
        found.append(re.sub(r" \([\w.-]+(:\d+)?\)", "", message.replace(ADVICE, "")))
    return found


def assert_left_alone(*steps):
    assert [step.wait().stderr for step in steps] == [""] * len(steps)


def for_a_while(body):
    return python(f"""
        import os, subprocess, time
        end = time.monotonic() + {WORK_SECONDS}
        def repeat(work):
            while time.monotonic() < end:
                work()
        {body}""")


# Hangs

def test_the_rank_that_never_reaches_a_barrier_is_named(cluster, ranks):
    output = cluster.run(f"{WATCH} -H n1:2,n2:2 --fanout 1 --events events",
                         ranks("- - stuck -", spins=True), status=HUNG)
    assert re.fullmatch(
        r"ramify: the stacks at the hang:\nranks 0-1,3 on n\[1-2\] \(3 ranks\)\n  MPI_Barrier.*\n\n"
        r"rank 2 on n2\n.*\nramify: the step hung for 1s: rank 2 on n2 is in read_checkpoint "
        rf"\(hang_ranks.c:\d+\), while the other 3 wait in MPI_Barrier{ADVICE}\n",
        output.stderr, re.S)
    events = map(json.loads, (cluster.cwd / "events").read_text().splitlines())
    failure, = (event for event in events if event.get("cause") == "hung")
    assert (failure["rank"], failure["host"]) == (2, "n2")


def test_culprits_of_other_kinds(local, ranks):
    programs = [ranks("- polls", "mpich4"), ranks("stops -"), ranks("- uninterruptible")]
    polls, stops, stuck = verdicts(*(local.start(f"{WATCH} --virtual-hosts 2", program)
                                     for program in programs))
    victim = ", while the other rank waits in MPI_Barrier"
    assert polls == f"rank 1 on v2 is in await_file{victim}"
    assert re.fullmatch(rf"rank 0 on v1 is stopped by a signal in \w+{victim}", stops)
    assert re.fullmatch(rf"rank 1 on v2 is stuck \(it is in uninterruptible sleep.*{victim}", stuck)


def test_ranks_that_look_alike_are_not_blamed(local, ranks):
    programs = [ranks("receives receives receives"), ["sleep", "1000"],
                sh("[ $RAMIFY_RANK = 1 ] || exec sleep 1000")]
    cannot_tell = ", so Ramify cannot tell which is to blame"
    assert verdicts(*(local.start(f"{WATCH} --virtual-hosts 3", each) for each in programs)) == [
        f"all ranks wait in MPI_Recv{cannot_tell}", f"all ranks look alike{cannot_tell}",
        f"all ranks look alike{cannot_tell}. They may wait for rank 1 on v2, which exited earlier"]


# No hangs

def test_mpi_that_makes_progress_is_left_alone(local, ranks):
    programs = [ranks("- computes -"), ranks("- thread-computes -"),
                ranks("reduces reduces reduces"), ranks("reduces reduces reduces", "mpich4")]
    assert_left_alone(*(local.start(f"{WATCH} -n 3", program) for program in programs))


def test_quiet_work_is_left_alone(local):
    """Rank 1 only sleeps, so each of these is all that keeps its step from hanging."""
    programs = [for_a_while(body) for body in [
        "repeat(lambda: sum(range(999)))",
        "repeat(lambda: time.sleep(0.05))",
        "repeat(lambda: sum(range(999))) if os.fork() == 0 else os.wait()",
        "repeat(lambda: subprocess.run(['sleep', '0.6']))",
        "log = open('log', 'w', 1); repeat(lambda: (print(file=log), time.sleep(0.6)))",
    ]]
    wrapper = sh(f'[ $RAMIFY_RANK = 1 ] && exec sleep {WORK_SECONDS}; "$@"; exit $?')
    assert_left_alone(*(local.start(f"{WATCH} -n 2", [*wrapper, "-", *program])
                        for program in programs))


def test_a_slow_reader_a_suspension_and_epoll_are_left_alone(local, ranks):
    """The step that waits in epoll_wait, which a stop would break, sets the time for the others."""
    unread = local.start(WATCH, ["head", "-c", "20M", "/dev/zero"])
    suspended = local.start(WATCH, sh("echo $$; kill -STOP $$"))
    pid, = suspended.read_lines(1)
    assert_left_alone(local.start(f"{WATCH} -n 2", ranks("epolls epolls-slowly")))
    os.kill(int(pid), signal.SIGCONT)
    assert_left_alone(unread, suspended)


def test_without_libdw_proc_tells_what_it_can(local, ranks):
    User.root()
    hide = "mount --bind /dev/null $(cc -print-file-name=libdw.so.1)"
    under = ["unshare", "--mount", *sh(f'{hide} && exec "$@"'), "-"]
    busy = local.start(f"{WATCH} -n 2", ranks("- computes"), under=under)
    program = python("""
        import os, time
        time.sleep(1000) if os.environ["RAMIFY_RANK"] == "1" else os.read(os.pipe()[0], 1)""")
    asleep = local.start(f"{WATCH} --virtual-hosts 3", program, under=under)
    assert re.match(r"rank 1 on v2 is in \w*nanosleep, while the other 2 wait", *verdicts(asleep))
    assert re.fullmatch(r"--hang-timeout will miss a hang in which MPI spins, since it has no "
                        r"stack of rank \d: cannot load libdw.so.1. Install elfutils there",
                        busy.wait().message)


# Python's frames

LOADER = dedent("""\
    import os, time
    def load_batch():
        time.sleep(1000)
    def await_peers():
        os.read(os.pipe()[0], 1)
    def train(role):
        os.write(1, b"ready\\n")
        if role == "forks" and os.fork() != 0:
            os.wait()
        await_peers() if role == "-" else load_batch()
    train(os.sys.argv[1 + int(os.environ["RAMIFY_RANK"])])
    """)


def loader(ramify, roles, path):
    """Only the ranks have that PATH, and not their agents."""
    (ramify.cwd / "train.py").write_text(LOADER)
    return ["env", f"PATH={path}", "/usr/bin/python3", "-IS", "train.py", *roles.split()]


def test_a_hang_report_names_the_python_function(local):
    py_spy = peer("py-spy") / "bin"
    programs = [loader(local, "- loads -", py_spy), loader(local, "- forks -", py_spy)]
    assert verdicts(*(local.start(f"{WATCH} --virtual-hosts 3", each) for each in programs)) == [
        "rank 1 on v2 is in load_batch, while the other 2 wait",
        "rank 1 on v2 is in train, with a child process in load_batch, while the other 2 wait"]


@pytest.mark.parametrize("where", ["on PATH", "beside the interpreter", "broken"])
def test_stacks_shows_pythons_frames(local, where):
    py_spy = peer("py-spy") / "bin/py-spy"
    command = loader(local, "loads loads", py_spy.parent if where == "on PATH" else "/absent")
    if where != "on PATH":
        (local.cwd / "python").symlink_to(command[2])
        (local.cwd / "py-spy").symlink_to("/bin/echo" if where == "broken" else py_spy)
        command[2] = "./python"
    step = local.start("-n 2 --oversubscribe", command)
    step.read_lines(2)

    def shows_one_sleeping_stack():
        query = [RAMIFY, "stacks", "--json", str(step.launcher.pid)]
        stacks[:] = json.loads(subprocess.check_output(query))["stacks"]
        return len(stacks) == 1 and "nanosleep" in stacks[0]["frames"][0]["function"]

    stacks = []
    wait_until(shows_one_sleeping_stack)
    assert [(frame["function"], frame["file"], frame["line"]) for frame in stacks[0]["frames"]
            if frame["module"] == "Python"] == ([] if where == "broken" else [
                ("load_batch", "train.py", 3), ("train", "train.py", 10),
                ("<module>", "train.py", 11)])
    step.launcher.signal(signal.SIGTERM)
    step.finish(128 + signal.SIGTERM)
