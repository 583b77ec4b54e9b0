"""Whatever a dead daemon or keeper leaves on a node is found and ended, with cgroups or without."""

import signal
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE

from harness import sh
from lab.processes import Descendants, wait_until
from lab.programs import public_ramify
from lab.users import User
from queue_harness import Queue, finish, running

ONE_NODE = "NodeName=n1 CPUs=2"


def start_job(queue):
    """Returns a job's directory, and its processes that would outlive their keeper."""
    started = Descendants()
    queue.submit("", """
        setsid sleep 1000 &
        sh -c 'env -i sleep 1000; true' &
        dirname $RAMIFY_HOSTFILE >new; mv new directory; wait""")
    queue.await_file("directory")
    wait_until(lambda: len(started.named("sleep")) == 2)
    directory = Path((queue.cwd / "directory").read_text().strip())
    (queue.cwd / "directory").unlink()
    return directory, started.named("sleep")


def kill_together(processes):
    for number in [signal.SIGSTOP, signal.SIGKILL]:
        for process in processes:
            process.signal(number)
    assert all(process.ends_within(60) for process in processes)


def daemon_and_keeper(queue):
    named = queue.processes.named("ramify-keeper") + queue.processes.named("ramify-node")
    return [process for process in named if not process.ends_within(0)]


def assert_gone(directory, processes):
    assert not directory.exists()
    assert all(process.ends_within(60) for process in processes)


def test_a_node_rejoins_clean_and_down_cleans_one_that_has_no_daemon(in_cgroups):
    with running(in_cgroups, ONE_NODE) as queue:
        left = start_job(queue)
        kill_together(queue.processes.named("ramify-keeper"))
        queue.do("wait 1", status=125)
        assert_gone(*left)

        left = start_job(queue)
        kill_together(daemon_and_keeper(queue))
        queue.do("wait 2", status=125)
        queue.do("resume n1")
        queue.do("run true")
        assert_gone(*left)

        left = start_job(queue)
        kill_together(daemon_and_keeper(queue))
        queue.do("wait 4", status=125)
    assert_gone(*left)


def test_a_daemon_that_has_an_earlier_secret_is_ended_and_another_clusters_is_not(in_cgroups):
    beside = replace(in_cgroups, cwd=in_cgroups.cwd / "beside")
    beside.cwd.mkdir()
    beside.user.give(beside.cwd)
    other = Queue(beside)
    (beside.cwd / "nodes.conf").write_text(ONE_NODE)
    other.do("up --config nodes.conf --virtual-hosts")
    spared = start_job(other)
    queue = Queue(in_cgroups)
    queue.do("up --config beside/nodes.conf --virtual-hosts")
    directory, processes = start_job(queue)
    processes += daemon_and_keeper(queue)
    queue.kill_controller()
    (queue.state / "contact").unlink()
    queue.do("up --config beside/nodes.conf --virtual-hosts")
    assert_gone(directory, processes)
    assert queue.job(1)["state"] == "node_fail"
    queue.do("down")
    assert spared[0].exists() and not any(process.ends_within(0) for process in spared[1])
    other.do("down")


def test_down_names_a_node_that_it_cannot_reach(own_cluster):
    queue = Queue(own_cluster)
    (queue.cwd / "nodes.conf").write_text("NodeName=n1,nowhere")
    queue.do("up --config nodes.conf")
    own_cluster.machine.path("/run/lab/hosts/n1").unlink()
    kill_together(queue.processes.named("ramify-node"))
    wait_until(lambda: queue.node("n1")["state"] == "down")
    assert queue.do("down").message.startswith(
        "jobs may be left on n1 until the next 'ramify up': ssh exited with status 255")


def test_a_keeper_that_cannot_fork_its_agent_leaves_no_directory(cluster, login):
    lab, lone_user = cluster.machine, User(54321)  # No other process counts against its limit.
    version = login.run("ramify --version").stdout.split()[1]
    request = b"\x0a%c%b\x12\x20%b" % (len(version), version, bytes(32))  # A BootstrapRequest.
    before = lab.temporary_files()
    keeper = lab.start([*lone_user.become(), "prlimit", "--nproc=1", public_ramify(), "agent"],
                       cwd=Path("/"), stdin=PIPE, stderr=PIPE)
    output = finish(keeper, 125, b"\0ramify\0%c\0%b" % (len(request), request))
    assert "cannot fork the agent" in output.stderr
    assert lab.temporary_files() == before


def test_killing_a_step_by_its_command_line_spares_the_keeper(local):
    step = local.start("-n 1", sh("setsid sleep 1000 & echo $RAMIFY_HOSTFILE; wait # solver"))
    directory = Path(step.read_lines(1)[0]).parent
    processes = list(step.processes)
    kill_together([process for process in processes
                   if "solver" in Path(f"/proc/{process.pid}/cmdline").read_text()
                   and process.name != "sh"])
    assert all(process.ends_within(60) for process in processes)
    assert not directory.exists()
    step.finish(-signal.SIGKILL)
