"""Reloads, restarts, the service, and a state directory that loses its files."""

import os
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lab.processes import wait_until
from queue_harness import Queue, finish, next_message, running, until_opened

TWO = "NodeName=n[1-2] CPUs=4\n"


@pytest.fixture
def queue(local):
    with running(local, TWO) as queue:
        yield queue


def rewrite(queue, text):
    (queue.cwd / "nodes.conf").write_text(text)


def names(queue):
    return [node["name"] for node in queue.json("nodes")]


def await_log(queue, text, count=1):
    wait_until(lambda: (queue.state / "controller.log").read_text().count(text) >= count)


def assert_nothing_is_left(queue):
    assert [process for process in queue.processes if not process.ends_within(5)] == []


def test_no_command_fails_and_every_client_carries_on(queue):
    pid = queue.controller.pid
    batch = queue.occupy("-w n1")
    step = queue.start("run -w n1 sh -c", until_opened())
    queue.await_file("began-2")
    queued_run = queue.start("run -N 2 --exclusive true")
    waiter = queue.start(f"wait {batch}")
    assert "waits" in next_message(queued_run)

    def submit_until_done():
        jobs = []
        while not (queue.cwd / "gate").exists():
            jobs.append(queue.submit("--hold"))
        return jobs

    with ThreadPoolExecutor() as pool:
        submitter = pool.submit(submit_until_done)
        try:
            for feature in "abc":
                rewrite(queue, f"NodeName=n[1-2] CPUs=4 Features={feature}\n")
                for reload in [queue.start("reload") for _ in range(3)]:
                    assert finish(reload).messages[-1].endswith("and 2 nodes up")
                assert queue.node("n2")["features"] == [feature]
        finally:
            queue.open()
        jobs = submitter.result()
    assert jobs == list(range(4, 4 + len(jobs)))
    for process in [step, queued_run, waiter]:
        finish(process)
    assert queue.controller.pid == pid
    assert (queue.state / "controller.log").read_text().count("reloaded Ramify") <= 9


def test_a_bad_file_or_a_busy_node_changes_nothing(queue):
    job = queue.occupy("-w n2")
    wide = queue.submit("--hold -N 2")
    rewrite(queue, "# nodes\nNodeName=n1 CPUs=many\n")
    place = f"{queue.cwd}/nodes.conf:2"
    assert queue.do("reload", status=125).message.startswith(f"nothing was reloaded: {place}")
    queue.controller.signal(signal.SIGHUP)
    await_log(queue, place, count=2)

    rewrite(queue, "NodeName=n1 CPUs=4\n")
    assert "removing n2 ends job 1" in queue.do("reload", status=125).stderr
    assert names(queue) == ["n1", "n2"]
    queue.kill_controller()
    assert "removing n2 ends job 1" in queue.do("up", status=125).stderr
    (queue.cwd / "both.conf").write_text(TWO)
    queue.do("up --config both.conf --virtual-hosts")
    assert queue.job(job)["state"] == "running"

    messages = queue.do("reload --force --config nodes.conf").messages
    assert messages[0] == "removing n2 ends job 1"
    assert messages[1].startswith(f"job {wide} no longer fits")
    assert queue.job(job)["state"] == "node_fail"
    assert queue.job(job)["nodes"] == "n2"


def test_a_cluster_of_one_machine_gains_hosts_and_loses_them(cluster):
    here = cluster.machine.run(["hostname"]).strip()
    with running(cluster, f"NodeName={here}\n") as queue:
        rewrite(queue, f"NodeName={here},n[1-2]\n")
        queue.do("reload")
        assert sorted(queue.do("run -N 3 hostname").lines) == sorted([here, "n1", "n2"])
        rewrite(queue, f"NodeName={here}\n")
        queue.do("reload")


def test_the_installed_executable_is_checked_and_then_run(local):
    build, installed = local.executable, local.cwd / "ramify"
    installed.symlink_to(build)
    local.executable = installed
    with running(local, TWO) as queue:
        local.executable = build
        controller = queue.controller

        def install(script):
            installed.unlink()
            installed.write_text(f"#!/bin/sh\n{script}\n")
            installed.chmod(0o755)
            controller.signal(signal.SIGHUP)

        install("echo no library >&2; exit 127")
        await_log(queue, f"{installed} exited with status 127 instead of checking")

        # The controller answers during the check, and a file that is spoilt after it does no harm.
        config = queue.cwd / "nodes.conf"
        rewrite(queue, "NodeName=n[1-3]\n")
        install(f"cd {queue.cwd}; {until_opened()}; {build} \"$@\"; echo spoilt >{config}")
        queue.await_file("began-")
        assert names(queue) == ["n1", "n2"]
        queue.open()
        await_log(queue, "reloaded Ramify")
        assert names(queue) == ["n1", "n2", "n3"]

        (queue.cwd / "new").mkdir()
        local.executable = Path(shutil.copy(build, queue.cwd / "new"))
        rewrite(queue, TWO)
        queue.do("reload")
        assert os.readlink(f"/proc/{controller.pid}/exe") == str(local.executable)
    local.executable.unlink()


def test_up_works_straight_after_a_stop_and_beside_another_up(queue):
    job = queue.occupy("")
    for number in [signal.SIGTERM, signal.SIGKILL] * 3:
        os.kill(int((queue.state / "controller.pid").read_text()), number)
        for up in [queue.start("up") for _ in range(2)]:
            finish(up)
    assert queue.job(job)["state"] == "running"

    queue.submit("", f"trap 'touch stopping' TERM; {until_opened()}")
    queue.await_file("began-2")
    down = queue.start("down")
    queue.await_file("stopping")
    up = queue.start("up --config nodes.conf --virtual-hosts")
    queue.open()
    finish(down)
    finish(up)
    queue.do("run true")


def test_the_controller_puts_back_whatever_a_cleaner_removes(queue):
    controller = queue.controller
    assert subprocess.run(["flock", "--nonblock", queue.state, "true"]).returncode == 1
    job = queue.occupy("")
    # A command that misses the contact file has the controller look at once.
    for removed in ["contact controller.pid", "contact queue.db", "queue.db-wal", ""]:
        for name in removed.split():
            (queue.state / name).unlink()
        if not removed:
            queue.state.rename(queue.cwd / "removed")
        last = queue.submit("--hold")
        wait_until(lambda: all((queue.state / name).exists() for name in removed.split()))
        # The controller answers this only when it has finished putting the files back.
        queue.do("up")
        assert queue.processes.named("ramify-control") == [controller]
    queue.kill_controller()
    queue.do("up")
    assert [each["id"] for each in queue.json("jobs")] == list(range(job, last + 1))
    assert queue.job(job)["state"] == "running"


def damage(queue):
    queue.kill_controller()
    for file in queue.state.glob("queue.db*"):
        file.unlink()
    (queue.state / "queue.db").write_text("notes\n" * 100)
    assert "is damaged" in queue.do("up", status=125).message


def test_a_new_database_ends_the_old_jobs_and_repeats_no_id(queue):
    old = queue.occupy("")
    damage(queue)
    (queue.state / "queue.db").rename(queue.state / "damaged")
    queue.do("up")
    assert queue.submit("-N 2 --exclusive") == old + 1
    queue.do(f"wait {old + 1}")


def test_a_backup_is_restored_and_runs_nothing_twice(queue):
    ended = queue.submit("")
    queue.do("wait")
    running_job = queue.occupy("-N 2 --exclusive")
    pending = queue.submit("", "echo ran >>runs")
    queue.do("backup copy.db")
    assert [file.stat().st_mode & 0o777 for file in queue.cwd.glob("*copy.db*")] == [0o600]
    assert "state directory" in queue.do("backup state/queue.db", status=125).message
    queue.open()
    queue.do("wait")
    later = queue.occupy("", "never")

    damage(queue)
    queue.do("down")
    assert_nothing_is_left(queue)
    shutil.copy(queue.cwd / "copy.db", queue.state / "queue.db")
    queue.do("up --config nodes.conf --virtual-hosts")
    assert [queue.job(job)["state"] for job in [ended, running_job]] == ["completed", "node_fail"]
    assert queue.job(pending)["reason"] == "held"
    assert queue.submit("") == later + 1


def test_a_service_says_how_it_is_and_spares_its_jobs(local):
    queue = Queue(local)
    rewrite(queue, TWO)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")
        address = manager.getsockname()[1:].decode()

        def start():
            service = local.machine.start(
                [local.executable, "up", "--foreground", "--config", "nodes.conf",
                 "--virtual-hosts", "--state", queue.state], cwd=queue.cwd,
                stderr=subprocess.PIPE, env={"NOTIFY_SOCKET": f"@{address}"})
            assert manager.recv(100) == b"READY=1"
            assert "started Ramify" in next_message(service)
            return service

        service = start()
        job = queue.occupy("")
        service.send_signal(signal.SIGHUP)
        assert manager.recv(100).startswith(b"RELOADING=1\nMONOTONIC_USEC=")
        assert manager.recv(100) == b"READY=1"
        service.terminate()
        assert "the jobs run on" in finish(service).stderr
        service = start()
    queue.open()
    queue.do(f"wait {job}")
    queue.do("down")
    finish(service)
    assert_nothing_is_left(queue)


def test_a_service_waits_for_nodes_that_come_up_later(cluster):
    queue = Queue(cluster)
    rewrite(queue, "NodeName=n[1-2]\n")
    ssh = queue.cwd / "ssh"
    ssh.write_text(f'#!/bin/sh\ntest -e {queue.cwd}/gate && exec ssh "$@"\nexit 255\n')
    ssh.chmod(0o755)
    service = cluster.machine.start(
        [cluster.executable, "up", "--foreground", "--config", "nodes.conf", "--state",
         queue.state], cwd=queue.cwd, stderr=subprocess.PIPE, env={"RAMIFY_SSH": str(ssh)})
    assert "started Ramify" in next_message(service)
    assert "0 nodes up, and waiting for n[1-2]" in next_message(service)
    queue.open()
    queue.do("run -N 2 true")
    queue.do("down")
    finish(service)
