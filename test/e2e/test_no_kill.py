"""With --no-kill, a job goes on without a node that it loses."""

import shutil

import pytest
from lab import Unavailable
from lab.machines import SLURM_ENVIRONMENT, START_SLURM, open_lab
from lab.processes import wait_until
from queue_harness import SMALL, finish, running, until_opened
from shell_harness import Shell

HOSTS = "sh -c 'echo $RAMIFY_HOST' | sort | xargs"
KILL_DAEMON = "kill -9 $(cut -d' ' -f4 /proc/$PPID/stat); sleep 1000"
SALLOC = "/usr/bin/salloc --quiet --no-kill -N 3 --ntasks-per-node 2"
SPARE = "--restarts 1 --spares 1"


@pytest.fixture
def queue(local):
    with running(local) as queue:
        yield queue


@pytest.fixture
def shell(queue):
    return Shell(queue.ramify.machine, queue.cwd, {"RAMIFY_CLUSTER": str(queue.state)})


def lose(queue, node):
    queue.do(f"wait {queue.submit(f'-w {node}', KILL_DAEMON)}", status=125)


def test_later_steps_use_the_nodes_that_are_left(queue, shell):
    shell.write("job", f"""\
        #!/bin/bash -e
        #SBATCH -N 3 --ntasks-per-node 2 --no-kill -o out
        srun -N 1 -n 1 -w n3 sh -c '{until_opened()}'
        srun {HOSTS}
        mpirun {HOSTS}
        ramify run {HOSTS}
        """)
    shell.run("sbatch job")
    queue.await_file("began-1")
    lose(queue, "n2")
    queue.kill_controller()
    queue.do("up")
    queue.do("run -w n2 --exclusive true")
    assert shell.text("squeue -h -o '%T %D %N'") == "RUNNING 2 n[1,3]\n"
    queue.open()
    queue.do("wait 1")
    assert (queue.cwd / "out").read_text().endswith("n1 n1 n3 n3\n" * 3)
    [loss] = [line for line in queue.log(1) if "lost" in line]
    assert loss.startswith("1 lost node n2: ") and loss.endswith(". It goes on with n[1,3]")


def test_a_job_still_ends_with_the_node_of_its_script(queue):
    job = queue.occupy("--no-kill -N 2")
    lose(queue, "n1")
    assert queue.do(f"wait {job}", status=125).message.startswith("job 1 lost node n1: ")


def test_an_allocation_outlives_its_first_node(queue):
    alloc = queue.start("alloc --no-kill -N 2 sh -c", f"{until_opened()}; ramify run {HOSTS}")
    queue.await_file("began-1")
    lose(queue, "n1")
    queue.open()
    assert finish(alloc).lines == ["n2"]


def test_the_job_of_a_step_with_restarts_outlives_a_node(queue):
    run = queue.start(f"run -N 2 {SPARE} sh -c", until_opened())
    queue.await_file("began-1")
    lose(queue, "n3")
    queue.open()
    finish(run)
    assert queue.job(1)["state"] == "completed"


@pytest.mark.slow
def test_a_node_that_returns_ends_what_the_job_left_there(own_cluster):
    with running(own_cluster, f"SlurmdTimeout=1\n{SMALL}") as queue:
        script = f"ramify run -w n2 tail -f /dev/null; {until_opened()}"
        job = queue.submit("--no-kill -N 2", script)
        wait_until(lambda: bool(queue.processes.named("tail")))
        [left] = queue.processes.named("tail")
        own_cluster.machine.unplug("n2")
        wait_until(lambda: queue.node("n2")["state"] == "down")
        own_cluster.machine.run(["ip", "link", "set", "to-n2", "up"])
        assert left.ends_within(10)
        queue.do("run -w n2 --exclusive true")
        queue.open()
        queue.do(f"wait {job}")


@pytest.mark.parametrize("step", ["ramify run --survive", "srun -k", "mpirun --restarts 1"])
def test_a_step_warns_of_a_job_that_would_end(shell, step):
    assert shell.run(f"salloc -Q -N 2 {step} true").messages == [
        "job 1 still ends if it loses a node, and this step with it. Give the job --no-kill"]
    assert shell.run(f"SALLOC_NO_KILL=1 salloc -Q -N 2 {step} true").messages == []


@pytest.fixture
def slurm(tmp_path):
    if not shutil.which("slurmctld", path="/usr/sbin"):
        raise Unavailable("Slurm is not installed")
    with open_lab(3) as lab:
        lab.run([START_SLURM])
        yield Shell(lab, tmp_path, SLURM_ENVIRONMENT)


def test_in_a_sites_slurm_spares_are_added_to_a_typed_size(slurm):
    assert slurm.text(f"{SALLOC} srun {SPARE} {HOSTS}") == "n1 n1 n2 n2\n"
    assert slurm.text(f"{SALLOC} srun -N 2 -n 3 {SPARE} {HOSTS}") == "n1 n1 n2\n"


def test_in_a_sites_slurm_a_cancel_is_final(slurm):
    cancel = "[ $RAMIFY_RANK = 0 ] && /usr/bin/scancel $SLURM_JOB_ID"
    script = f"echo $RAMIFY_RESTART; {cancel}; sleep 99"
    output = slurm.run(f"{SALLOC} srun --restarts 3 sh -c '{script}' || true")
    assert set(output.lines) == {"0"}


@pytest.mark.parametrize("command, fault", [
    ("srun", "/usr/bin/scontrol update NodeName=n3 State=DOWN Reason=test"),
    ("ramify run", "ip link set to-n3 down")])
def test_in_a_sites_slurm_a_step_outlives_the_node_of_a_spare(slurm, command, fault):
    script = "touch began; until [ -e gate ]; do sleep 0.02; done"
    step = slurm.start(f"{SALLOC} {command} {SPARE} sh -c '{script}'")
    wait_until((slurm.cwd / "began").exists)
    slurm.run(fault)
    (slurm.cwd / "gate").touch()
    assert "srun:" not in finish(step).stderr
