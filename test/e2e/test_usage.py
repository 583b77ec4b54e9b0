"""What sacct, sstat and seff say that jobs of known memory and CPU time have used."""

import re
from dataclasses import replace

import pytest
from lab import Unsupported, needs_true_memory_use
from lab.processes import wait_until
from queue_harness import Queue, finish, running, until_opened

MIB = 1 << 20
NODES = "NodeName=n[1-2] CPUs=8 RealMemory=4000"

# `work MEBIBYTES SECONDS [FILE]` holds that memory and uses that CPU time. Then it makes the file,
# and waits to be killed. It frees the memory first, so only the kernel's record has the peak.
WORK = """\
#!/usr/bin/python3 -IS
import signal, sys, time
memory = b"x" * (int(sys.argv[1]) << 20)
del memory
while time.process_time() < float(sys.argv[2]):
    pass
if sys.argv[3:]:
    open(sys.argv[3], "w").close()
    signal.pause()
"""


@pytest.fixture(params=["cgroup", "none"])
def queue(request, in_cgroups):
    """A cluster whose daemons have a delegated cgroup, or can write none."""
    needs_true_memory_use()
    if not list(in_cgroups.cgroups):
        raise Unsupported("the daemons' cgroups cannot be chosen here")
    if request.param == "cgroup":
        in_cgroups.cgroups.delegate(in_cgroups.user)
    else:
        for cgroup in in_cgroups.cgroups:
            cgroup.chmod(0o555)
    for name in ["sacct", "sstat", "seff"]:
        (in_cgroups.cwd / name).symlink_to(in_cgroups.executable)
    (in_cgroups.cwd / "work").write_text(WORK)
    (in_cgroups.cwd / "work").chmod(0o755)
    with running(in_cgroups, NODES) as queue:
        yield queue


def each(*cgroups):
    return pytest.mark.parametrize("user, queue", [("user", kind) for kind in cgroups],
                                   indirect=True)


def slurm(queue, line):
    command, arguments = line.split(" ", 1)
    return Queue(replace(queue.ramify, executable=queue.cwd / command)).text(arguments)


def table(queue, line, fields):
    """Maps each line's id to its other fields."""
    lines = slurm(queue, f"{line} -nP --noconvert -o JobID,{fields}").splitlines()
    return {cells[0]: cells[1:] for cells in (line.split("|") for line in lines)}


def seconds(text):
    if text == "00:00:00":  # It is under a millisecond.
        return 0
    minutes, rest = re.fullmatch(r"(\d\d):(\d\d\.\d{3})", text).groups()
    return 60 * int(minutes) + float(rest)


def holds(text, mebibytes):
    """The interpreter has some memory of its own."""
    return mebibytes <= int(text or 0) / MIB < mebibytes + 25


def await_peak(queue, step, mebibytes):
    wait_until(lambda: holds(table(queue, f"sstat -j {step}", "MaxRSS").get(step, [""])[0],
                             mebibytes))


@each("cgroup", "none")
def test_each_process_counts_once_and_page_cache_does_not(queue):
    job = queue.submit("-N 2 --mem 500M", """
        head -c 100M /dev/zero >file; rm file
        ./work 40 0.1
        (./work 1 0.1 began &); until [ -e began ]; do sleep 0.05; done
        ramify run -N 2 -n 2 sh -c './work $((30 + 60 * RAMIFY_RANK)) 0.1; ./work 1 0.2'""")
    queue.do(f"wait {job}")
    lines = table(queue, "sacct", "TotalCPU,MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,NTasks")
    whole, batch, step = (lines[name] for name in ["1", "1.batch", "1.0"])
    assert holds(batch[1], 40) and batch[2:] == ["n1", "0", batch[1], "1"]
    assert holds(step[1], 90) and step[2:4] == ["n2", "1"] and holds(step[4], 60)
    assert seconds(batch[0]) >= 0.2 and seconds(step[0]) >= 0.6
    assert seconds(whole[0]) == pytest.approx(seconds(batch[0]) + seconds(step[0]), abs=0.003)
    assert re.search(r"^Memory Efficiency: 1\d\.\d\d% of 1000\.00 MB", slurm(queue, "seff 1"), re.M)

    # These are the fields, and the forms, that reportseff reads.
    fields = "JobID,State,AdminComment,AllocCPUS,Elapsed,MaxRSS,NNodes,NTasks,REQMEM,TotalCPU"
    assert re.fullmatch(r"""1;COMPLETED;;2;00:00:\d\d;;2;;1000M;00:\d\d\.\d{3};
1.batch;COMPLETED;;1;00:00:\d\d;[\d.]+[KM];1;1;;00:\d\d\.\d{3};
1.0;COMPLETED;;2;00:00:\d\d;[\d.]+[KM];2;2;;00:\d\d\.\d{3};
""", slurm(queue, f"sacct --parsable -n --delimiter=; --format={fields} --jobs=1"))


@each("none")
def test_usage_is_recorded_however_a_step_ends(queue):
    def until(name):
        return f"until [ -e {name} ]; do sleep 0.05; done"

    queue.submit("", f"ramify run ./work 50 0.1 a & {until('a')}; kill -KILL $!; exit 3")
    queue.submit("", f"ramify run ./work 50 0.1 b & {until('b')}")
    queue.submit("", "ramify run ./work 50 0.1 c")
    queue.submit("--mem 30M", "ramify run ./work 50 0.1")
    queue.await_file("c")
    await_peak(queue, "3.0", 50)
    queue.do("cancel 3")
    wait_until(lambda: not queue.json("jobs"))
    lines = table(queue, "sacct", "TotalCPU,MaxRSS")
    for step in ["1.0", "2.0", "3.0"]:
        assert seconds(lines[step][0]) >= 0.08 and holds(lines[step][1], 50), step
    assert queue.job(4)["state"] == "out_of_memory" and int(lines["4.0"][1]) >= 30 * MIB


@each("cgroup")
def test_a_script_has_the_memory_of_all_its_processes_and_of_those_adopted(queue):
    # A small rise is reported late, so the two have well over what is awaited.
    holder = "dd if=/dev/zero bs=44M count=1 | sleep 1000"
    queue.submit("", f"{holder} & {holder} & wait")
    await_peak(queue, "1.batch", 80)
    ramify = queue.ramify
    outsider = ramify.machine.start(
        [*ramify.cgroups.enter(), *ramify.user.become(), "./work", "30", "0", "began"],
        cwd=queue.cwd)
    queue.await_file("began")
    queue.do(f"adopt 1 {outsider.pid}")
    await_peak(queue, "1.extern", 30)
    queue.do("cancel 1")
    outsider.wait()
    wait_until(lambda: not queue.json("jobs"))
    assert holds(table(queue, "sacct", "MaxRSS")["1.extern"][0], 30)


@each("cgroup")
def test_what_ends_without_a_controller_keeps_its_result_and_usage(queue):
    queue.submit("", f"ramify run sh -c '{until_opened()}; ./work 50 0.1'; touch ended")
    queue.await_file("began-1")
    commands = [queue.start(line, until_opened() + "; exit 3")
                for line in ["run -n 1 sh -c", "alloc -n 1 sh -c"]]
    queue.await_file("began-2")
    queue.await_file("began-3")
    queue.kill_controller()
    queue.open()
    for command in commands:
        finish(command, 3)
    queue.await_file("ended")
    queue.do("up")
    wait_until(lambda: not queue.json("jobs"))
    lines = table(queue, "sacct", "State,ExitCode,MaxRSS")
    assert lines["1.0"][:2] == ["COMPLETED", "0:0"] and holds(lines["1.0"][2], 50)
    step = "2.0" if "2.0" in lines else "3.0"
    assert [lines[name][:2] for name in ["2", "3", step]] == [["FAILED", "3:0"]] * 3


def assert_only_the_first_of_each_pair_used_much(lines, names):
    for large, small in zip(names[::2], names[1::2]):
        assert holds(lines[large][1], 60) and seconds(lines[large][0]) >= 0.2, lines
        assert holds(lines[small][1], 0) and seconds(lines[small][0]) < 0.1, lines


@each("cgroup", "none")
def test_a_keeper_or_agent_that_lasts_carries_no_usage_over(queue):
    queue.submit("--array 1-4%1 -w n1", "[ $((RAMIFY_ARRAY_TASK % 2)) = 0 ] || ./work 60 0.2")
    queue.do("wait")
    assert_only_the_first_of_each_pair_used_much(
        table(queue, "sacct", "TotalCPU,MaxRSS"), [f"1_{task}.batch" for task in range(1, 5)])

    # The keeper completes the figures of an agent that is killed, from all that it ever used.
    job = queue.submit("", """
        ramify run ./work 60 0.2; ramify run true
        ramify run ./work 60 0.2; ramify run sh -c 'sleep 0.3; kill -KILL $PPID'; true""")
    queue.do(f"wait {job}")
    assert_only_the_first_of_each_pair_used_much(
        table(queue, f"sacct -j {job}", "TotalCPU,MaxRSS"), [f"{job}.{step}" for step in range(4)])
