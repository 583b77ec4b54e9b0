"""A cluster loses nothing when its controller, a node or its disk fails."""

import random
import signal
import socket
import sqlite3
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from harness import WAIT
from lab.cgroups import frozen
from lab.processes import wait_until
from queue_harness import SMALL, Queue, finish, running, until_opened

KILL_DAEMON = "kill -9 $(cut -d' ' -f4 /proc/$PPID/stat)"


@pytest.fixture
def queue(local):
    with running(local) as queue:
        yield queue


def test_jobs_and_steps_run_on_through_a_restart(anywhere):
    with running(anywhere) as queue:
        ends_meanwhile = queue.submit("", until_opened("early") + "; touch ended; exit 3")
        steps_later = queue.submit("-N 2", until_opened("early") + "; ramify run echo step")
        run = queue.start("run -N 3 sh -c", until_opened())
        for job in [1, 2, 3]:
            queue.await_file(f"began-{job}")
        held = queue.submit("--hold")
        queue.do("drain n3 -r kept")

        queue.kill_controller()
        assert "ramify up" in queue.do("jobs", status=125).message
        queue.open("early")
        queue.await_file("ended")
        queue.do("up")

        queue.do(f"wait {ends_meanwhile}", status=3)
        queue.do(f"wait {steps_later}")
        assert queue.output(steps_later).endswith("step\nstep\n")
        queue.open()
        finish(run)
        assert [queue.job(job)["state"] for job in [3, held]] == ["completed", "pending"]
        assert queue.node("n3")["reason"] == "kept"


def test_a_time_limit_holds_with_no_controller(queue):
    job = queue.submit("-t 4s", f"trap 'touch stopped' TERM; {until_opened()} & wait")
    queue.await_file("began-1")
    queue.kill_controller(signal.SIGTERM)
    queue.await_file("stopped")
    queue.do("up")
    queue.do(f"wait {job}", status=124)


def test_a_step_that_ends_with_no_controller_returns_and_is_recorded(queue):
    run = queue.start("run sh -c", until_opened())
    queue.await_file("began-1")
    queue.kill_controller()
    queue.open()
    finish(run)
    queue.do("up")
    queue.do("wait 1")
    assert "1.0 completed" in queue.log(1)


def test_down_hears_the_nodes_first_and_needs_no_sound_file(queue):
    first = queue.occupy("")
    second = queue.submit(f"-d afterok:{first}", "echo $RAMIFY_HOST")
    queue.kill_controller()
    queue.open()
    wait_until(lambda: len(list(queue.processes)) == len(queue.processes.named("ramify-node")))
    config = queue.cwd / "nodes.conf"
    config.write_text("NodeName=x CPUs=many")
    queue.do("down")
    config.write_text(SMALL)
    assert queue.do("up").messages[0] == f"serving {config} again, since jobs are queued for it"
    queue.do(f"wait {first} {second}")
    assert queue.output(second) == "n1\n"
    assert "has not read" in queue.do("up").messages[-1]


def test_up_with_a_command_leaves_nothing_though_its_controller_died(local):
    queue = Queue(local)
    up = queue.start("up -- sh -c", f"ramify submit --wrap '{until_opened()}'; cat")
    queue.await_file("began-1")
    queue.controller.signal(signal.SIGKILL)
    wait_until(lambda: not queue.processes.named("ramify-control"))
    finish(up)
    assert [process for process in queue.processes if not process.ends_within(5)] == []


def test_a_daemon_that_is_leaving_is_given_no_jobs(local):
    with running(local, "NodeName=n1 CPUs=2") as queue:
        stubborn = queue.submit("", f"trap '' TERM; {until_opened()}")
        queue.await_file("began-1")
        queue.occupy("")
        waiting = queue.submit("")
        [daemon] = queue.processes.named("ramify-node")
        daemon.signal(signal.SIGTERM)
        message = queue.do(f"wait {stubborn}", status=125).message
        assert message == "job 1 lost node n1: its daemon got SIGTERM"
        queue.open()
        assert daemon.ends_within(10)
        queue.do("resume n1")
        queue.do(f"wait {waiting}")


def test_down_ends_what_runs_and_keeps_what_waits(queue):
    queue.occupy("-N 3 --exclusive")
    waiting = queue.submit("", "echo later")
    queue.kill_controller()
    queue.do("down")
    assert [process for process in queue.processes if not process.ends_within(5)] == []
    assert not (queue.cwd / "ramify-2.out").exists()
    queue.do("up --config nodes.conf --virtual-hosts")
    queue.do(f"wait {waiting}")
    assert "took the cluster down" in queue.job(1)["why"]


@pytest.mark.alone
def test_no_job_is_lost_or_run_twice_over_a_hundred_kills(queue):
    acknowledged, killing = {}, True

    def submit_until_done(worker):
        count = 0
        while killing:
            name = f"{worker}-{(count := count + 1)}"
            script = f"echo {name} >>ran" + "; ramify run true" * (count % 4 == 0)
            options = f"-N {1 + count % 2} -J {name} -o /dev/null"
            process = queue.start(f"submit {options} --wrap", script)
            if job := process.communicate()[0]:
                acknowledged[int(job)] = name

    chance = random.Random(1)
    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(submit_until_done, worker) for worker in "ab"]
        try:
            for _ in range(100):
                time.sleep(chance.uniform(0, 0.1))  # Where in its work the controller dies.
                queue.kill_controller()
                queue.do("up")
        finally:
            killing = False
        for worker in workers:
            worker.result()

    queue.do("wait")
    jobs = {job["id"]: job for job in queue.json("jobs --all")}
    assert len(acknowledged) > 100
    assert {id: job["name"] for id, job in jobs.items()} == acknowledged
    assert {job["state"] for job in jobs.values()} == {"completed"}
    assert Counter((queue.cwd / "ran").read_text().split()) == Counter(acknowledged.values())


def test_a_killed_daemon_fails_its_jobs_by_name_and_is_replaced(anywhere):
    with running(anywhere) as queue:
        spared, wide = queue.occupy("-w n3"), queue.occupy("-w n[1-2]")
        queue.submit("-w n2", f"{KILL_DAEMON}; {WAIT}")
        assert queue.do(f"wait {wide}", status=125).message.startswith("job 2 lost node n2: ")
        assert [queue.job(job)["state"] for job in [spared, wide]] == ["running", "node_fail"]
        queue.do("resume n2")
        queue.do("run -w n2 true")


def test_a_host_that_cannot_be_reached_is_down_with_the_reason(cluster):
    with running(cluster, "NodeName=n1,nowhere") as queue:
        assert queue.node("nowhere")["state"] == "down"
        assert queue.do("up").messages[0].startswith("nowhere is down: ssh exited with status 255")
    (cluster.cwd / "none.conf").write_text("NodeName=nowhere")
    assert queue.do("up --config none.conf", status=125).messages[-1] == "no node came up"


@pytest.mark.slow
def test_a_node_with_an_unkillable_process_is_drained(queue):
    script = "mkfifo never; printf stuck >/proc/$$/comm; touch named; read x <never"
    job = queue.submit("-w n2", script)
    queue.await_file("named")
    [stuck] = queue.processes.named("stuck")
    with frozen(stuck):
        queue.do(f"cancel {job}")
        queue.do(f"wait {job}", status=143)
        node = queue.node("n2")
        assert node["state"] == "drained"
        assert node["reason"].startswith(f"in job 1, process {stuck.pid} (stuck) outlived SIGKILL")


def test_a_full_disk_refuses_jobs_and_loses_none(own_cluster):
    lab, state = own_cluster.machine, own_cluster.cwd / "state"
    state.mkdir()
    lab.run(["mount", "-t", "tmpfs", "-o", "size=2m,mode=700", "none", state])
    with running(own_cluster) as queue:
        first = queue.occupy("-N 3 --exclusive")
        second = queue.submit("")
        lab.run(["sh", "-c", f"cat /dev/zero >{state}/filler 2>&-; true"])
        message = queue.do("submit true", status=125).message
        assert message.startswith(f"the job was not accepted: cannot write {state}/queue.db: ")
        assert message.endswith("Make room on that disk")

        queue.open()
        queue.do(f"wait {first}")
        assert (queue.job(second)["reason"], queue.job(second)["started"]) == ("paused", None)
        assert not (queue.cwd / "ramify-2.out").exists()
        lab.run(["rm", state / "filler"])
        queue.do(f"wait {second}")
        assert [job["state"] for job in queue.json("jobs --all")] == ["completed"] * 2


def make_newer(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")


def scribble(path):
    with open(path, "r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 8192)


@pytest.mark.parametrize("spoil, cause", [
    (make_newer, "has format version 99, and this Ramify knows only up to 3"),
    (scribble, "is damaged"),
    (lambda path: path.write_bytes(path.read_bytes()[:6000]), "is damaged"),
    (lambda path: path.write_text("notes\n" * 100), "is damaged"),
], ids=["newer", "scribbled", "cut", "text"])
def test_a_database_that_cannot_be_read_is_left_as_it_is(local, spoil, cause):
    queue = Queue(local)
    queue.do("up -- ramify submit --hold true")
    database = queue.state / "queue.db"
    sound = database.read_bytes()
    spoil(database)
    spoilt = database.read_bytes()
    assert queue.do("up", status=125).message.startswith(f"{database} {cause}")
    assert database.read_bytes() == spoilt
    database.write_bytes(sound)
    assert queue.do("up -- ramify wait 1 2", status=125).message.startswith("there is no job 2")
    assert b"is held" in queue.do("up -- ramify jobs").stdout


def test_unauthenticated_peers_at_the_clusters_ports_get_nothing_and_delay_nobody(queue):
    pids = {process.pid for process in queue.processes}
    listening = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    places = [line.split()[3] for line in listening if any(f"pid={pid}," in line for pid in pids)]
    assert len(places) == 4 and all(place.startswith("127.0.0.1:") for place in places)
    peers = []
    for place in places:
        for words in [b"", b"\x30\0" + b"x" * 48, b"\xff\xff", b"GET / HTTP/1.0\r\n" * 100]:
            peers.append(socket.create_connection(("127.0.0.1", int(place.split(":")[1]))))
            peers[-1].sendall(words)
    assert queue.do("run -N 3 echo fine").lines == ["fine"] * 3
    assert len(queue.processes.named("ramify-node")) == 3
    for peer in peers:
        peer.close()


def test_a_queue_of_format_1_opens_whole(local):
    queue = Queue(local)
    queue.state.mkdir()
    with closing(sqlite3.connect(queue.state / "queue.db")) as database:
        database.executescript(Path(__file__).with_name("queue-v1.sql").read_text())
    with running(local) as queue:
        assert [(job["label"], job["name"], job["state"]) for job in queue.json("jobs --all")] == [
            ("1", "failing", "failed"), ("2_4", "sweep", "pending"), ("2_6", "sweep", "pending"),
            ("4", "last", "pending")]
        assert "1.0 failed, status 1: rank 0 on n1 exited with status 1" in queue.log(1)
        assert queue.node("n3")["reason"] == "bad fan"
        assert [(each["name"], each["nodes"]) for each in queue.json("reserve")] == [("kept", "n2")]
        queue.do("release 2")
        queue.do("wait 4", status=7)
        assert [job["nodes"] for job in queue.json("jobs 2 4")] == ["n2", "n2", "n1"]
    with closing(sqlite3.connect(queue.state / "queue.db")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (3,)
