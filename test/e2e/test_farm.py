"""ramify farm: tasks, their output and limits, the log, lost hosts, and where hosts come from."""

import json
import os
import shlex
import signal
from collections import Counter

import pytest
from harness import WAIT, Step, sh
from lab import Unsupported
from lab.processes import wait_until
from lab.programs import kvs_client, mpi_program
from test_interactive import on_terminal


def start(ramify, options, lines=None, **popen):
    """Without lines, the farm reads its tasks from standard input."""
    if lines is not None:
        (ramify.cwd / "tasks").write_text("".join(f"{line}\n" for line in lines))
    command = [*ramify.cgroups.enter(), *ramify.user.become(), ramify.executable, "farm",
               *shlex.split(options), "-" if lines is None else "tasks"]
    return Step(ramify.machine, command, ramify.cgroups, cwd=ramify.cwd, **popen)


def farm(ramify, options, lines=None, status=0, input=None, **popen):
    return start(ramify, options, lines, **popen).finish(status, input)


def records(ramify):
    return [json.loads(line) for line in (ramify.cwd / "log").read_text().splitlines()]


def await_files(ramify, pattern, count):
    wait_until(lambda: len(list(ramify.cwd.glob(pattern))) >= count)


def await_records(ramify, count):
    await_files(ramify, "log", 1)
    wait_until(lambda: (ramify.cwd / "log").read_text().count("\n") == count)


def meet(count):
    """A command that ends only once so many tasks run at the same time."""
    return (f"touch here.$RAMIFY_TASK; until set -- here.*; [ $# -ge {count} ]; do sleep 0.01; "
            "done")


def test_every_slot_is_used_and_no_more(anywhere):
    hosts = f"{anywhere.hosts(2)} --ranks-per-node 2"
    task = f"mkdir $RAMIFY_HOST.$RAMIFY_SLOT && {{ {meet(4)}; }} && echo $RAMIFY_HOST " \
        "$RAMIFY_SLOT && rmdir $RAMIFY_HOST.$RAMIFY_SLOT"
    output = farm(anywhere, hosts, [task] * 12)
    assert (len(output.lines), output.stderr) == (12, "")
    assert set(output.lines) == {f"{anywhere.host(n)} {slot}" for n in (1, 2) for slot in (0, 1)}


def test_each_tasks_output_stays_whole(local):
    task = f"echo $RAMIFY_TASK; {meet(3)}; seq 30000; echo $RAMIFY_TASK >&2; seq 9000 >&2"
    output = farm(local, "--ranks-per-node 3", [task] * 3)
    order = [int(number) for number in output.stdout.split()[::30001]]
    assert sorted(order) == [1, 2, 3]
    for text, length in [(output.stdout.decode(), 30000), (output.stderr, 9000)]:
        numbers = "".join(f"{number + 1}\n" for number in range(length))
        assert text == "".join(f"{task}\n{numbers}" for task in order)


def test_a_flood_of_output_is_not_held_in_memory(local):
    step = start(local, "")
    step.tell("head -c 100M /dev/zero; echo")
    assert step.stdout.read(1) == b"\0"  # The task has ended, and its output waits for us.
    assert step.processes.peak_megabytes("ramify") < 25
    assert step.processes.peak_megabytes("ramify-agent") < 25
    assert len(step.finish().stdout) == 100 * 2**20


def test_a_task_whose_output_is_lost_has_not_succeeded(local):
    with open("/dev/full", "w") as full:
        output = farm(local, "--log log", ["echo a"], status=125, stdout=full)
    assert output.messages[0].startswith("cannot write standard output: No space left")
    output = farm(local, "--log log", ["seq 100000"], status=125, env={"TMPDIR": "/absent"})
    assert output.messages[0].startswith("cannot keep tasks or their output in '/absent'")
    assert "succeeded" not in {each["state"] for each in records(local)}


def test_lines_as_people_save_them(local):
    long = "x" * 400_000
    text = f"\ufeffecho a\r\n\r\n  # no\r\n\techo $RAMIFY_TASK\r\necho {long} $# \\\"\r\ncat"
    assert farm(local, "", input=text.encode()).lines == ["4", "a", f'{long} 0 "']


def test_tasks_start_before_their_input_ends(local):
    step = start(local, "")
    step.tell("echo first")
    assert step.read_lines(1) == ["first"]
    assert step.finish(input=b"echo second\n").lines == ["second"]


def test_a_bad_file_starts_nothing(local):
    output = farm(local, "", ["touch ran", "x" * 2_000_000], status=125)
    assert output.message.startswith("tasks:2: the line is over 1.5 MiB")
    assert not (local.cwd / "ran").exists()


def test_retries_and_the_summary(local):
    lines = ["test $RAMIFY_ATTEMPT = 3", "exit 7", "true"]
    output = farm(local, "--virtual-hosts 1 --retries 2 --log log", lines, status=1)
    assert "tasks:2: 'exit 7' on v1 exited with status 7, in attempt 3" in output.messages
    assert output.messages[-1].endswith(": 2 succeeded, 1 failed (line 2)")
    assert sorted((each["line"], each["attempt"], each["status"]) for each in records(local)) == [
        (1, 1, 1), (1, 2, 1), (1, 3, 0), (2, 1, 7), (2, 2, 7), (2, 3, 7), (3, 1, 0)]


def test_a_time_limit_ends_all_of_a_task(local):
    lines = ["trap '' TERM; setsid sleep 1000 & sleep 1000", "trap 'exit 0' TERM; sleep 1000"]
    step = start(local, "--ranks-per-node 2 --timeout 0.5 --grace 0.1 --log log")
    for line in lines:
        step.tell(line)
    await_records(local, 2)
    assert {each["state"] for each in records(local)} == {"timed_out"}
    assert all(process.ends_within(5) for process in step.processes.named("sleep"))
    assert "timed out after 500ms" in step.finish(1).stderr


def test_what_a_task_leaves_behind_is_killed(local):
    lines = ["sleep 1000 & echo a", "sleep 1000 >&- 2>&- &", "setsid sleep 1000 & echo b"]
    output = farm(local, "-j 3", lines)
    assert output.lines == ["a", "b"]
    assert sorted(message[:7] for message in output.messages
                  if "left processes running" in message) == ["tasks:1", "tasks:2", "tasks:3"]


@pytest.mark.parametrize("options", ["", "-n 1"])
@pytest.mark.parametrize("first", ["#!/bin/bash", "#! /usr/bin/env bash\r"])
def test_the_first_line_chooses_the_shell(local, options, first):
    lines = [first, "echo {1..2} &>out; cat out", f"echo {{3..4}} # {'x' * 200_000}"]
    assert farm(local, options, lines).lines == ["1 2", "3 4"]


def test_rewriting_the_file_does_not_change_a_running_farm(local):
    lines = [": >tasks", *[f": {'x' * 3000}"] * 100, "echo last"]
    assert farm(local, "-j 1", lines).lines == ["last"]


def test_short_tasks_do_not_wait_behind_a_long_one(local):
    waits = "until [ $(ls | grep -c ^done) = 20 ]; do sleep 0.01; done"
    farm(local, "--virtual-hosts 2 --ranks-per-node 1",
         ["true"] * 40 + [waits] + ["touch done.$RAMIFY_TASK"] * 20)


@pytest.mark.parametrize("number, status", [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_killed_farm_leaves_nothing_and_resumes(local, number, status):
    lines = ["echo $RAMIFY_TASK >>ran"] * 5
    lines[2] = "test -e mended || { trap 'exit 0' TERM; touch waits; sleep 1000; }; echo 3 >>ran"
    step = start(local, "--ranks-per-node 2 --log log", lines)
    await_files(local, "waits", 1)
    await_records(local, 4)
    step.launcher.signal(number)
    step.finish(status)
    (local.cwd / "ran").write_text("")
    (local.cwd / "mended").touch()
    with (local.cwd / "log").open("a") as log:
        log.write('{"version":1,"line":3,"state":"succ')
    assert "1 succeeded, 4 had succeeded before" in farm(local, "--log log", lines).message
    assert (local.cwd / "ran").read_text() == "3\n"
    assert [each["state"] for each in records(local)].count("succeeded") == 5


def test_resuming_after_the_file_was_edited(local):
    farm(local, "--log log", ["echo a", "echo b", "echo a", "echo c"])
    lines = ["echo new", "echo c", "# a comment", "echo a", "echo a", "echo a", "echo B"]
    assert farm(local, "--log log", lines).lines == ["B", "a", "new"]
    # With nothing left to do, no host is needed.
    assert farm(local, "--log log -H n1", lines, env={"RAMIFY_SSH": "false"}).lines == []


def test_a_log_is_not_shared_or_mistaken(local):
    step = start(local, "--log log")
    step.tell("echo ready")
    step.read_lines(1)
    second = start(local, "--log log", ["true"]).wait(125)
    assert "another farm is using the log 'log'" in second.message
    step.finish()
    assert "tasks:1: this is not a line" in farm(local, "--log tasks", ["true"], 125).message
    assert (local.cwd / "tasks").read_text() == "true\n"
    both = local.run("-n 1", sh(f"{local.executable} farm --log both tasks >both"), status=125)
    assert "the tasks' output would overwrite the log 'both'" in both.stderr


def test_a_task_sees_only_its_gpus(local):
    task = f"{meet(2)}; echo $CUDA_VISIBLE_DEVICES"
    gpus = {"CUDA_VISIBLE_DEVICES": "4,5,6,7,8"}
    output = farm(local, "--ranks-per-node 8 --gpus-per-task 2", [task] * 6, env=gpus)
    assert set(output.lines) == {"4,5", "6,7"}
    output = farm(local, "--ranks-per-node 8 -n 2 --gpus-per-rank 1", [task] * 2, env=gpus)
    assert output.lines == list("4567")
    assert "a rank takes 6 GPUs" in farm(local, "--gpus-per-task 6", ["true"], 125, env=gpus).stderr


def test_a_task_is_pinned_to_its_cpus(cluster):
    if len(os.sched_getaffinity(0)) < 2:
        raise Unsupported("this needs two CPUs")
    task = f"{meet(2)}; grep Cpus_allowed_list /proc/self/status"
    assert len(set(farm(cluster, "-H n8:2 -c 1 --bind thread", [task] * 2).lines)) == 2


def test_a_task_is_held_to_its_memory(in_cgroups):
    hog = "/usr/bin/python3 -IS -c 'import time; x = b\"x\" * 10**8; time.sleep(1000)'"
    output = farm(in_cgroups, "--mem 40M", [hog, "echo fits"], status=1)
    assert output.lines == ["fits"]
    assert "ran out of memory at its limit of 40 MiB" in output.messages[0]


def test_mpi_tasks_span_hosts(cluster):
    lines = [mpi_program("hello", "ompi4"), f"{kvs_client('pmi2')} 2 10 >/dev/null",
             "echo $RAMIFY_TASK $RAMIFY_RANK $(hostname) $GIVEN", "exit $((RAMIFY_RANK / 2))"]
    output = farm(cluster, "-H n1:2,n2:1 -n 3 -x GIVEN=yes", lines, status=1)
    assert output.lines == ["3 0 n1 yes", "3 1 n1 yes", "3 2 n2 yes", "rank 0 of 3, 2 on its host",
                            "rank 1 of 3, 2 on its host", "rank 2 of 3, 1 on its host"]
    assert output.messages[0] == "rank 2 on n2 exited with status 1"
    assert "on n[1-2] exited with status 1" in output.messages[1]


def test_a_task_that_cannot_fit_is_refused(local):
    output = farm(local, "--virtual-hosts -H a:1,b:2 -n 4", ["true"], status=125)
    assert "a task has 4 ranks, but the hosts have room for 3" in output.messages[0]
    assert len(farm(local, "--virtual-hosts 2 -n 5", ["echo"]).lines) == 5


def test_ctrl_c_ends_mpi_tasks(cluster):
    step = start(cluster, "-H n1,n2 -n 2 --ranks-per-node 1", [f"touch r$RAMIFY_RANK; {WAIT}"] * 3)
    await_files(cluster, "r?", 2)
    step.launcher.signal(signal.SIGINT)
    assert step.finish(130).messages[-1].endswith("0 succeeded, 3 unfinished")


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_lost_hosts_tasks_go_elsewhere(own_cluster, ranks):
    """The tree is a chain, so the hosts below the lost one must be started again."""
    task = "touch on.$RAMIFY_HOST; until [ -e go ]; do sleep 0.05; done; echo $RAMIFY_HOST"
    options = "-H n[1-4] --ranks-per-node 1 --fanout 1 --link-timeout 2 --log log"
    step = start(own_cluster, options + (" -n 2" if ranks == 2 else ""), [task] * 6)
    await_files(own_cluster, "on.*", 4)
    own_cluster.machine.unplug("n2")
    while not step.read_message().startswith("lost the agent on n2"):
        pass
    (own_cluster.cwd / "go").touch()
    output = step.finish()
    assert len(output.lines) == 6 * ranks and "n2" not in output.lines
    states = Counter(each["state"] for each in records(own_cluster))
    assert states["succeeded"] == 6 and set(states) == {"succeeded", "host_lost"}


def test_a_host_that_cannot_be_reached_is_left_out(cluster):
    output = farm(cluster, "-H nowhere,n1 --fanout 1", ["hostname"] * 2)
    assert output.lines == ["n1", "n1"]
    assert output.messages[0].startswith("cannot start an agent on nowhere")
    assert "no host is left" in farm(cluster, "-H nowhere", ["true"], status=125).messages[1]


def test_progress_on_a_terminal(laptop):
    laptop.write("tasks", "true\nuntil [ -e go ]; do sleep 0.05; done; echo printed\n")
    with on_terminal(laptop, "ramify farm tasks", 0) as terminal:
        terminal.expect("ramify: 1 of 2 tasks done, 1 running, about ")
        (laptop.cwd / "go").touch()
        terminal.expect("\x1b[Kprinted\r\n")
        terminal.expect(": 2 succeeded\r\n")


def test_in_a_cluster(login):
    login.write("conf", "NodeName=n[1-2] CPUs=2 RealMemory=1000\n")
    login.write("tasks", "echo $RAMIFY_HOST\n" * 2)
    login.write("script", """
        slots() { ramify farm -v "$@" tasks 2>&1 >/dev/null | sort | cut -d' ' -f2,3 | xargs; }
        slots; slots -N 1; slots -c 2; slots --mem 600
        ramify farm -n 3 tasks | wc -l
        echo 'srun -N 2 -n 2 echo nested' | ramify farm
        """)
    expected = "n1: 2 n2: 2\nn1: 2\nn1: 1 n2: 1\nn1: 1 n2: 1\n6\nnested\nnested\n"
    assert login.text("""ramify up --state state --config conf -- bash -ec '
        bash -e script; ramify alloc -N 2 -n 4 --mem 1000 bash -e script'""") == expected * 2
