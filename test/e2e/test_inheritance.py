"""Ranks get exactly what was asked, even two levels down the tree."""

import os
from subprocess import PIPE

import pytest
from harness import python, sh
from lab import Unsupported

AWKWARD = ["", " ", "it's", '"', "a\nb", "$HOME `id` *", "\\", "-n", "=", "é", os.fsdecode(b"\xff")]


def on_a_chain(ramify, program, **more):
    """Runs a rank on each of two hosts, of which the first starts the second."""
    return ramify.run(f"{ramify.hosts(2)} --fanout 1", program, **more)


def own_proc_file(ramify, name, arguments=(), **more):
    """The strings of /proc/PID/cmdline or /proc/PID/environ, for each rank of a chain."""
    on_a_chain(ramify, [*sh(f"cat /proc/$$/{name} >$RAMIFY_RANK; exit"), *arguments], **more)
    return [os.fsdecode((ramify.cwd / rank).read_bytes()).split("\0")[:-1] for rank in "01"]


@pytest.mark.parametrize("arguments", [
    pytest.param(AWKWARD, id="awkward"),
    pytest.param([letter * 131_071 for letter in "abcdefghijklmno"], id="near the kernel's limit"),
])
def test_arguments_arrive_byte_for_byte(anywhere, arguments):
    for received in own_proc_file(anywhere, "cmdline", arguments):
        assert received[3:] == arguments


def test_environment_arrives_byte_for_byte(anywhere):
    env = {f"V{index}": AWKWARD[index % len(AWKWARD)] for index in range(5000)}
    env |= {"LONG": "x" * 131_000, "BASH_FUNC_f%%": "() { :\n}", "odd.name": "1"}
    for received in own_proc_file(anywhere, "environ", env=env):
        assert {f"{name}={value}" for name, value in env.items()} <= set(received)


def test_the_remote_login_adds_no_variables(cluster):
    assert on_a_chain(cluster, sh("echo ${TMPDIR-unset}")).lines == ["unset"] * 2


def test_extra_variables_override_the_callers(local):
    output = local.run("-n 1 -x A=new -x 'B=x=y z' -x C", ["printenv", "A", "B", "C"],
                       env={"A": "old", "C": "kept"})
    assert output.stdout == b"new\nx=y z\nkept\n"


def test_working_directory(anywhere):
    (anywhere.cwd / "a b").mkdir()
    assert on_a_chain(anywhere, ["pwd"]).lines == [str(anywhere.cwd)] * 2
    assert on_a_chain(anywhere, ["-D", "a b", "pwd"]).lines == [f"{anywhere.cwd}/a b"] * 2


def test_resource_limits(anywhere):
    output = on_a_chain(anywhere, sh("echo $(ulimit -Sn) $(ulimit -Hn) $(ulimit -Ss) $(ulimit -t)"),
                        under=["prlimit", "--nofile=99:999", "--stack=4194304:", "--cpu=777"])
    assert output.lines == ["99 999 4096 777"] * 2


def test_umask(anywhere):
    output = on_a_chain(anywhere, sh("umask"), under=[*sh('umask 0053; exec "$@"'), "sh"])
    assert output.lines == ["0053"] * 2


@pytest.mark.parametrize("settings", [
    pytest.param(["--default-signal"], id="default"),
    pytest.param(["--ignore-signal=HUP,PIPE,CHLD", "--block-signal=USR1"], id="changed"),
])
def test_ignored_and_blocked_signals(anywhere, settings):
    caller, show = ["env", *settings], ["grep", "^Sig[IB]", "/proc/self/status"]
    with anywhere.machine.start([*caller, *show], cwd=anywhere.cwd, stdout=PIPE) as direct:
        expected = direct.stdout.read().decode().splitlines()
    assert len(expected) == 2
    assert on_a_chain(anywhere, show, under=caller).lines == sorted(expected * 2)


def test_cpu_mask(anywhere):
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) == 1:
        raise Unsupported("one CPU cannot be narrowed")
    show = python("import os; print(sorted(os.sched_getaffinity(0)))")
    assert on_a_chain(anywhere, show).lines == [str(allowed)] * 2
    narrowed = on_a_chain(anywhere, show, under=["taskset", "-c", str(allowed[-1])])
    assert narrowed.lines == [str(allowed[-1:])] * 2


def test_a_rank_holds_only_its_streams_and_its_pmi_socket(anywhere):
    with open(os.devnull) as stray:
        step = anywhere.start(f"{anywhere.hosts(2)} --fanout 1 -n 4 --input all", python(
            "import os; print(os.environ['PMI_FD'], flush=True); os.read(0, 1)"),
            pass_fds=[stray.fileno()])
    sockets = step.read_lines(4)
    held = [set(os.listdir(f"/proc/{rank.pid}/fd")) - {"0", "1", "2"}
            for rank in step.processes.named("python3")]
    assert sorted(map(list, held)) == sorted([socket] for socket in sockets)
    step.finish()


def test_each_rank_finds_its_program_by_its_own_path_and_directory(local):
    for name in ["a", "b"]:
        (local.cwd / name).mkdir()
        (local.cwd / name / "tool").write_text(f"#!/bin/sh\necho $RAMIFY_RANK {name}\n")
        (local.cwd / name / "tool").chmod(0o755)
    programs = ["-n 2 -x PATH=none:b:a tool", "-n 1 -x PATH=a:none:b tool",
                "-n 1 -x PATH=.:b tool", "-n 1 -x PATH=.:b -D a tool"]
    assert local.run(" : ".join(programs), []).lines == ["0 b", "1 b", "2 a", "3 b", "4 a"]

    output = local.run(f"{programs[0]} : -n 1 -x PATH=none tool", [], status=127)
    assert output.message.startswith("rank 2 ")
