"""Jobs and their steps in a cluster: what they get, and what they are held to."""

import os
import signal

import pytest
from harness import WAIT, assert_hello, sh
from lab import Unsupported, needs_true_memory_use
from lab.processes import Descendants, wait_until
from lab.programs import mpi_program
from queue_harness import Queue, finish, next_message, running, until_opened

HOG = "dd if=/dev/zero of=/dev/null bs={}M"


@pytest.fixture
def queue(local):
    with running(local) as queue:
        yield queue


def test_a_script_runs_steps_on_its_nodes(site):
    with running(site) as queue:
        job = queue.submit("-N 2 -n 4 -C fast", "echo $RAMIFY_JOB_NODES $RAMIFY_STEP; "
                           "ramify run sh -c 'echo $RAMIFY_JOB.$RAMIFY_STEP $RAMIFY_HOST' | sort; "
                           "ramify run -n 1 -w n2 sh -c 'echo $RAMIFY_STEP $RAMIFY_HOST; exit 3'")
        message = queue.do(f"wait {job}", status=3).message
        assert message == "job 1 failed in step 1.1: rank 0 on n2 exited with status 3"
        assert queue.output(job).splitlines()[:6] == [
            "n[1-2] batch", "1.0 n1", "1.0 n1", "1.0 n2", "1.0 n2", "1 n2"]


def test_steps_need_no_ssh_and_no_shared_state_folder(cluster):
    with running(cluster) as queue:
        ranks = queue.do("run -N 3 -n 6 --fanout 1", mpi_program("hello", "ompi4"))
        assert_hello(ranks, [2, 2, 2])
        job = queue.submit("-w n[2-3]", "unshare -m sh -c 'mount -t tmpfs none state; "
                           "RAMIFY_SSH=false ramify run hostname'")
        queue.do(f"wait {job}")
        assert sorted(queue.output(job).split()) == ["n2", "n3"]


def test_daemons_start_each_other_beyond_the_fanout(local):
    ssh = local.cwd / "ssh-here"
    ssh.write_text('#!/bin/sh\ncat /proc/$PPID/comm >>"${0%/*}/sowers"; exec sh -c "$2"\n')
    ssh.chmod(0o755)
    (local.cwd / "c.conf").write_text("NodeName=n[1-40]\n")
    command = [local.executable, "up", "--config", "c.conf", "--", local.executable, "run", "-N",
               "40", "sh", "-c", "echo $RAMIFY_HOST"]
    isolated = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    output = finish(local.machine.start([*isolated, *command], cwd=local.cwd, stdout=-1, stderr=-1,
                                        env={"RAMIFY_SSH": str(ssh)}))
    assert len(set(output.lines)) == 40
    assert set((local.cwd / "sowers").read_text().split()) == {"ramify-control", "ramify-node"}


def test_up_with_a_command_serves_this_machine_and_leaves_nothing(local):
    processes = Descendants()
    script = f'echo $RAMIFY_CLUSTER; {local.executable} run sh -c "echo \\$RAMIFY_JOB"; exit 7'
    up = local.machine.start([local.executable, "up", "--", *sh(script)], cwd=local.cwd, stdout=-1,
                             stderr=-1)
    folder, job = finish(up, 7).stdout.decode().split()
    assert job == "1" and not os.path.exists(folder)
    assert [process for process in processes if not process.ends_within(5)] == []


def test_a_cluster_ends_with_a_killed_up(local):
    queue = Queue(local)
    script = f"ramify submit --wrap '{until_opened()}'; {WAIT}"
    up = queue.start("up --virtual-hosts 2 -- sh -c", script)
    queue.await_file("began-1")
    up.kill()
    assert [process for process in queue.processes if not process.ends_within(10)] == []


def test_a_script_is_copied_and_gets_its_arguments_and_environment(queue):
    script = queue.cwd / "job.py"
    script.write_bytes(b"\xef\xbb\xbf#!/usr/bin/env python3\nimport os, sys\n"
                       b"print(sys.argv[1:], os.environ['USER'], os.getcwd())\n")
    job = int(queue.do("submit --hold -o out-%x-%j job.py 'a b' '' -n").stdout)
    script.write_text("#!/bin/false\n")
    queue.do(f"release {job}")
    queue.do(f"wait {job}")
    assert (queue.cwd / "out-job.py-1").read_text() == f"['a b', '', '-n'] tester {queue.cwd}\n"


def test_what_cannot_be_a_job_is_refused(queue):
    (queue.cwd / "dos.sh").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    for line, cause in [
            ("dos.sh", "CRLF"), ("absent.sh", "neither a script"), ("-N 4 true", "4"),
            ("-C fats true", "fast"), ("--mem 2G true", "2 GiB"), ("-a 5-1 true", "--array"),
            ("-d afterok:99 true", "no job 99"), ("-p none true", "none"), ("", "empty")]:
        assert cause in queue.do(f"submit {line}", status=125).stderr
    assert queue.json("jobs --all") == []


def test_output_that_cannot_be_written_fails_the_job_by_name(queue):
    job = queue.submit("-o /dev/null/out")
    message = queue.do(f"wait {job}", status=125).message
    assert "could not start: cannot write '/dev/null/out' on " in message


def test_steps_wait_for_their_jobs_cpus_or_share_them(queue):
    job = queue.occupy("-n 2")
    first = queue.start(f"run --job {job} -n 2 sh -c", f"touch first; {WAIT}")
    queue.await_file("first")
    assert queue.do(f"run --job {job} --overlap -n 1 echo shared").lines == ["shared"]
    second = queue.start(f"run --job {job} -n 1 echo waited")
    assert "held by 1.0" in next_message(second)
    queue.do(f"cancel {job}.0")
    assert finish(second).lines == ["waited"]
    assert finish(first, 143).message.startswith("step 1.0 was cancelled by tester@")
    assert "3 ranks" in queue.do(f"run --job {job} -n 3 true", status=125).stderr
    assert queue.job(job)["state"] == "running"


def test_a_launch_within_a_rank_does_not_wait_for_itself(queue):
    assert queue.do("run -n 1 ramify run -n 1 echo inner").lines == ["inner"]


def test_jobs_get_cpus_and_gpus_of_their_own(local):
    if len(os.sched_getaffinity(0)) < 2:
        raise Unsupported("needs two CPUs")
    show = "grep Cpus_allowed_list /proc/self/status | cut -f2; echo gpu=$CUDA_VISIBLE_DEVICES"
    with running(local, "NodeName=n1 CPUs=2 Gres=gpu:2") as queue:
        jobs = [queue.submit("--gres gpu:1", f"{show}; ramify run sh -c '{show}'; {until_opened()}")
                for _ in range(2)]
        for job in jobs:
            queue.await_file(f"began-{job}")
        first, second = (queue.output(job).split() for job in jobs)
        assert first[:2] == first[2:] and second[:2] == second[2:]
        assert first[0] != second[0] and (first[1], second[1]) == ("gpu=0", "gpu=1")


def test_steps_take_what_they_leave_unsaid_from_their_job(queue):
    for size in ["", "-n 2"]:
        output = queue.do(f"alloc -n 2 --gpus-per-rank 1 ramify run {size} printenv",
                          "CUDA_VISIBLE_DEVICES")
        assert output.lines == ["0", "1"]
    output = queue.do("alloc -w n1 ramify run -w n3 true", status=125)
    assert output.message == "--nodelist: job 3 has n1, and not n3"


def test_no_request_is_dropped_in_silence(queue):
    assert queue.do("run --exclude n1 --exclude n2 printenv RAMIFY_HOST").lines == ["n3"]
    assert "#SBATCH" in queue.do("submit", input=b"#!/bin/sh\n#SBATCH -C gpu\n").message


def test_allocs_command_is_ended_with_all_below_it(queue):
    client = queue.start("alloc sh -c", f"(trap '' TERM; {until_opened()}) & wait")
    queue.await_file("began-1")
    queue.do("cancel 1")
    finish(client, 143)


def test_a_job_is_held_to_its_time(queue):
    job = queue.submit("-t 0.3s", WAIT)
    assert queue.do(f"wait {job}", status=124).message == "job 1 reached its time limit of 300ms"
    assert "job 1 reached its time limit" in queue.output(job)
    output = queue.do("run -N 2 --time 1s sleep 1000", status=124)
    assert output.message == "job 2 reached its time limit of 1s"


@pytest.mark.parametrize("script, step", [
    (HOG.format(200), "1.batch"),
    (f"ramify run true; ramify run -n 1 {HOG.format(200)}", "1.1"),
    (f"ramify run -n 1 {HOG.format(40)} & ramify run -n 1 {HOG.format(80)}; wait", r"1."),
], ids=["script", "step", "together"])
def test_the_step_that_runs_out_of_memory_is_named(in_cgroups, script, step):
    needs_true_memory_use()
    with running(in_cgroups) as queue:
        job = queue.submit("-n 2 --mem 100M", script)
        message = queue.do(f"wait {job}", status=137).message
        assert f"job 1 ran out of memory in step {step}" in message
        assert queue.job(job)["state"] == "out_of_memory"


def test_the_log_names_the_steps_of_a_cancelled_job(queue):
    job = queue.submit("-J solver", f"ramify run sh -c '{until_opened()}'")
    queue.await_file("began-1")
    queue.do(f"cancel {job}")
    queue.do(f"wait {job}", status=143)
    who = f"tester@{os.uname().nodename}"
    assert queue.log(job)[:8] == [
        f"1 was submitted by {who} as 'solver'", "1 started on n1",
        "1.extern is open to adopted processes", "1.batch started on n1", "1.0 started 'sh' on n1",
        f"1 was cancelled by {who}", "1.0 gets SIGTERM", "1.batch gets SIGTERM on n1"]
    assert queue.log(job)[-1] == "1 ended: cancelled, status 143"
    assert "1.batch" in queue.text(f"log {job}")


def test_a_job_that_ignores_sigterm_is_killed_after_the_grace(queue):
    job = queue.submit("", f"trap '' TERM; setsid sleep 1000 & {until_opened()}")
    queue.await_file("began-1")
    queue.do(f"cancel {job}")
    queue.do(f"wait {job}", status=143)
    assert "1.batch gets SIGKILL on n1, after a grace of 5s" in queue.log(job)


def test_alloc_holds_nodes_for_a_command_that_runs_here(queue):
    output = queue.do("alloc -N 2 sh -c", "ramify run sh -c 'echo $RAMIFY_HOST'; exit 4", status=4)
    assert output.lines == ["n1", "n2"]
    assert queue.job(1)["why"] == "failed: its command exited with status 4"


@pytest.mark.parametrize("command", ["alloc", "run"])
def test_an_allocation_ends_with_its_client(queue, command):
    client = queue.start(f"{command} -N 3 --exclusive sh -c", until_opened())
    queue.await_file("began-1")
    client.send_signal(signal.SIGKILL)
    assert "the command that held it went away" in queue.do("wait 1", status=143).message


def test_bcast_copies_to_each_node_and_never_half_a_file(cluster):
    payload = os.urandom(3_000_000)
    source = cluster.cwd / "tool"
    source.write_bytes(payload)
    source.chmod(0o750)
    with running(cluster) as queue:
        queue.do("bcast tool copy-%N")
        queue.do("alloc -w n2 ramify bcast tool part-%N")
        for name in ["copy-n1", "copy-n2", "copy-n3", "part-n2"]:
            assert (queue.cwd / name).read_bytes() == payload
            assert (queue.cwd / name).stat().st_mode == source.stat().st_mode
        assert not (queue.cwd / "part-n1").exists()
        assert "cannot write" in queue.do("bcast tool absent/tool", status=125).stderr


def test_an_adopted_process_ends_with_the_job(in_cgroups):
    with running(in_cgroups) as queue:
        job = queue.occupy("")
        outsider = in_cgroups.machine.start([*in_cgroups.cgroups.enter(), *in_cgroups.user.become(),
                                            *sh("sleep 1000 & echo; wait")], cwd=queue.cwd,
                                            stdout=-1)
        outsider.stdout.readline()
        queue.do(f"adopt {job} {outsider.pid}")
        assert "no process" in queue.do(f"adopt {job} 4194305", status=125).message
        queue.open()
        queue.do(f"wait {job}")
        assert outsider.wait() == -signal.SIGTERM
        assert f"1.extern adopted process {outsider.pid} (sh) on n1" in queue.log(job)
        wait_until(lambda: all(sleep.ends_within(0) for sleep in queue.processes.named("sleep")))
