"""Nodes, and the controller, that are cut off from the network for a while."""

from lab.processes import wait_until
from queue_harness import SMALL, finish, running, until_opened


def state_of(queue, node):
    return queue.node(node)["state"]


def test_an_outage_within_slurmd_timeout_costs_no_job_and_no_step(own_cluster):
    with running(own_cluster) as queue:
        short = queue.occupy("-w n2", "first")
        wide = queue.submit("-w n[1-2]", f"ramify run sh -c '{until_opened()}'")
        queue.await_file(f"began-{wide}")
        interactive = queue.start("run -w n2 sh -c", until_opened())
        queue.await_file("began-3")
        own_cluster.machine.unplug("n2")
        elsewhere = queue.submit("-C fast -n 2", "echo $RAMIFY_HOST $RAMIFY_JOB_RESTARTS")
        queue.open("first")
        wait_until(lambda: state_of(queue, "n2") == "not_responding")
        assert "but no answer comes from n2" in queue.job(short)["why"]
        queue.do(f"wait {elsewhere}")
        assert queue.output(elsewhere) == "n1\n"
        own_cluster.machine.run(["ip", "link", "set", "to-n2", "up"])
        queue.open()
        queue.do(f"wait {short} {wide}")
        assert "no answer comes from n2" in finish(interactive).stderr


def test_after_slurmd_timeout_only_a_job_that_asked_runs_again(own_cluster):
    with running(own_cluster, f"SlurmdTimeout=1\n{SMALL}") as queue:
        queue.do("drain n1 --reason test")
        succeeds = queue.occupy("-w n2", "first")
        goes_on = queue.occupy("-w n2")
        again = queue.submit("--requeue -C fast", """
            [ -z "$RAMIFY_JOB_RESTARTS" ] || exec test -e ended
            trap 'touch ended' TERM; touch began; sleep 1000 & wait""")
        queue.await_file("began")
        own_cluster.machine.unplug("n2")
        queue.open("first")
        queue.do("resume n1")
        assert queue.do(f"wait {succeeds}", status=125).message == (
            "job 1 lost node n2: it did not respond for 1s (SlurmdTimeout). "
            "How its script ended is unknown")
        own_cluster.machine.run(["ip", "link", "set", "to-n2", "up"])
        queue.do(f"wait {again}")
        queue.do("run -w n2 true")
        jobs = [queue.job(job) for job in [succeeds, goes_on, again]]
        assert [(job["state"], job["uncertain"], job["restarts"]) for job in jobs] == [
            ("completed", False, 0), ("node_fail", False, 0), ("completed", False, 1)]
