"""The order in which jobs start, and what Ramify says of those that wait."""

import pytest
from queue_harness import Queue, finish, next_message, running

WHOLE = "--exclusive"


@pytest.fixture
def queue(local):
    with running(local) as queue:
        yield queue


def test_priority_and_then_age(local):
    with running(local, "NodeName=n1") as queue:
        queue.occupy("")
        for priority in [0, 5, -1, 5]:
            queue.submit(f"--priority={priority}", "echo $RAMIFY_JOB >>order")
        queue.open()
        queue.do("wait")
        assert (queue.cwd / "order").read_text().split() == ["3", "5", "2", "4"]


def test_backfill_passes_only_where_it_delays_nothing(queue):
    queue.occupy(f"-N 2 {WHOLE} -t 60")
    wide = queue.submit(f"-N 3 {WHOLE} -t 60")
    long = queue.submit("-t 120")
    queue.do(f"wait {queue.submit('-t 30')}")
    assert [queue.job(job)["reason"] for job in [wide, long]] == ["resources", "priority"]

    explanation = queue.json(f"explain {long}")
    assert explanation["why"] == "waits for job 2, ahead of it in the queue"
    assert explanation["expected_start"] == pytest.approx(queue.job(1)["started"] + 7200)
    assert queue.json(f"explain {wide}")["why"] == "waits for job 1, on nodes that it needs"
    change = next(each for each in explanation["suggestions"] if "--time" in each)
    queue.do(f"wait {queue.submit(change.removeprefix('with '))}")

    chart = queue.text("jobs --plan").splitlines()
    assert chart[1].startswith("n1  1####") and "2====" in chart[1] and "3====" in chart[1]
    assert chart[3].startswith("n3  .....") and "2====" in chart[3]


def test_a_job_that_can_never_use_a_reserved_node_does_not_hold_it(queue):
    queue.do("reserve course n3")
    queue.occupy(f"-N 2 {WHOLE}")
    ahead = queue.submit(f"-N 2 {WHOLE} --priority 100")
    queue.do(f"wait {queue.submit('--reservation course', 'echo $RAMIFY_HOST')}")
    assert queue.output(3) == "n3\n"
    assert queue.text(f"explain {ahead}").startswith(
        "job 2 waits for job 1, on nodes that it needs.\n")

    outsider = queue.submit("-w n3")
    assert queue.json(f"explain {outsider}")["why"] == (
        "waits for nodes that are in reservation course")
    assert queue.node("n3")["state"] == "reserved"
    queue.do("reserve --delete course")
    queue.do(f"wait {outsider}")


def test_a_reservation_begins_and_ends_by_itself(queue):
    queue.do("reserve soon n1 --start +300ms --duration 4s")
    [reservation] = queue.json("reserve")
    job = queue.submit("-w n1")
    queue.do(f"wait {job}")
    assert queue.job(job)["started"] >= reservation["end"]
    assert queue.json("reserve") == []


def test_a_drained_node_is_named_with_its_reason(queue):
    queue.do("drain n1 --reason 'bad fan'")
    run = queue.start("run -C gpu echo ran")
    assert next_message(run) == "job 1 waits for n1 (drained: bad fan). See 'ramify explain 1'"
    assert "bad fan" in queue.text("nodes")
    text = queue.text("explain 1")
    assert "removes 2" in text and "without -C" in text
    queue.do("resume n1")
    assert finish(run).lines == ["ran"]


def test_dependencies(queue):
    first = queue.submit("--hold", "exit 1")
    ok, not_ok, anyhow = (queue.submit(f"-d {kind}:{first}")
                          for kind in ["afterok", "afternotok", "afterany"])
    chained = queue.submit(f"-d afterok:{ok}")
    assert queue.json(f"explain {ok}")["why"] == "waits for a dependency: job 1 (afterok)"
    assert "ramify release 1" in queue.text(f"explain {first}")
    queue.do(f"release {first}")
    queue.do("wait")
    assert [queue.job(job)["state"] for job in [ok, not_ok, anyhow, chained]] == [
        "cancelled", "completed", "completed", "cancelled"]
    late = queue.submit(f"-d afterok:{first}")
    assert "can never run" in queue.do(f"wait {late}", status=143).message


def test_singleton(queue):
    queue.occupy("-J nightly")
    second = queue.submit("-J nightly -d singleton")
    queue.do(f"wait {queue.submit('-J other -d singleton')}")
    assert queue.job(second)["why"] == "waits for a dependency: job 1 (singleton)"
    queue.open()
    queue.do(f"wait {second}")


def test_an_array_keeps_to_its_throttle(queue):
    script = "echo $RAMIFY_ARRAY_TASK; ramify run true; until [ -e gate ]; do sleep 0.02; done"
    array = queue.submit("--array 1-9:2%2", script)
    after = queue.submit(f"-d afterany:{array}")
    for index in [1, 3]:
        queue.await_file(f"ramify-1_{index}.out")
    assert [job["reason"] for job in queue.json(f"jobs {array}")] == [None] * 2 + ["throttle"] * 3
    assert "1_[5,7,9]" in queue.text("jobs")
    queue.do(f"cancel {array}_7")
    queue.open()
    queue.do(f"wait {after}")
    assert [queue.output(f"1_{index}") for index in [1, 3, 5, 9]] == ["1\n", "3\n", "5\n", "9\n"]
    assert queue.do(f"wait {array}", status=143).message.startswith("job 1_7 was cancelled")


def test_large_arrays_follow_each_other(queue):
    first = queue.submit("--hold --array 1-40000:2")
    assert queue.text("jobs").count("\n") == 2
    assert [job["task"] for job in queue.json(f"jobs {first}_[1,777,39999]")] == [1, 777, 39999]
    assert "no job 1_2" in queue.do(f"jobs {first}_2", status=125).message
    queue.do(f"cancel {first}")
    second = queue.submit(f"--array 0-19999 -d afterany:{first} -o out-%3a", "exec sleep 1000")
    queue.await_file("out-011")
    queue.do(f"cancel {second}")


def test_a_task_cannot_wait_for_its_own_array(queue):
    array = queue.submit("--array 1", "ramify wait $RAMIFY_ARRAY_JOB")
    queue.do(f"wait {array}", status=125)
    assert "job 1_1 cannot wait for itself" in queue.output("1_1")


@pytest.mark.parametrize("line", ["jobs", "nodes", "explain 1", "submit true", "down", "wait"])
def test_without_a_cluster_commands_say_how_to_start_one(local, line):
    assert "Start one with 'ramify up'" in Queue(local).do(line, status=125).message


def test_mistaken_commands_change_nothing(queue):
    job = queue.occupy("")
    for line, cause in [
            ("cancel", "--all"), ("cancel ''", "not a job"), ("reserve r \udcff", "host"),
            (f"cancel {job} 99", "no job 99"), ("explain x", "'x'"),
            (f"hold {job}", "only a pending job"), ("drain n9", "n9"), ("log", "missing"),
            ("reserve r n1 --start 25:00", "25:00"), ("up --virtual-hosts 2", "already")]:
        assert cause in queue.do(line, status=125).message
    assert queue.job(job)["state"] == "running"
