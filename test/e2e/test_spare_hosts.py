"""Every front end keeps the last hosts idle as spares, wherever its hosts come from."""

import pytest
from queue_harness import running
from shell_harness import Shell

SPARE = "--restarts 1 --spares 1"
FOUR_NODES = "NodeName=n[1-4] CPUs=2\n"
THREE_AND_A_SPARE = "n1: ranks 0-1\nn2: ranks 2-3\nn3: ranks 4-5\nn4: spare\n"
HOSTS = "sh -c 'echo $RAMIFY_HOST' | sort | xargs"


@pytest.fixture
def shell(local):
    with running(local, FOUR_NODES) as queue:
        yield Shell(local.machine, local.cwd, {"RAMIFY_CLUSTER": str(queue.state)})


@pytest.mark.parametrize("line", [
    f"ramify run --dry-run -H n1:2,n2:2,n3:2,n4:2 {SPARE}",
    f"ramify run --dry-run --config nodes.conf -N 3 -n 6 {SPARE}",
    f"RAMIFY_CONFIG=nodes.conf 2>&1 srun --test-only -N 3 -n 6 {SPARE}",
    f"mpirun --do-not-launch -H n1:2,n2:2,n3:2,n4:2 {SPARE}",
    f"mpiexec --do-not-launch -hosts n1,n2,n3,n4 -ppn 2 {SPARE}"])
def test_a_dry_run_shows_the_spares(laptop, line):
    laptop.write("nodes.conf", FOUR_NODES)
    assert laptop.text(f"{line} true") == THREE_AND_A_SPARE


@pytest.mark.parametrize("command", ["ramify run", "srun", "mpirun"])
def test_spares_that_could_not_be_used_are_refused(laptop, command):
    status = 125 if command == "ramify run" else 1
    assert laptop.run(f"{command} --spares 1 true", status).message.endswith("Add --restarts")
    assert "only" in laptop.run(f"{command} {SPARE} true", status).message


def test_a_new_job_has_a_node_more_than_its_ranks(shell):
    for command in ["ramify run", "srun"]:
        assert shell.text(f"{command} -N 3 -n 5 {SPARE} {HOSTS}") == "n1 n1 n2 n2 n3\n"
    assert shell.text(f"srun -O -N 2 -n 6 {SPARE} {HOSTS}") == "n1 n1 n1 n2 n2 n2\n"
    assert shell.text("sacct -nXP -o NodeList").split() == ["n[1-4]", "n[1-4]", "n[1-3]"]
    assert "That includes 1 spare" in shell.run(f"srun -N 4 {SPARE} true", 1).stderr
    assert shell.run(f"srun -n 4 {SPARE} true", 1).message.endswith("Give that with -N")


def test_a_step_takes_its_spares_out_of_its_job(shell):
    steps = {"srun": "n1 n1 n2 n2 n3 n3", "srun -c1": "n1 n1 n2 n2 n3 n3",
             "ramify run": "n1 n1 n2 n2 n3 n3", "mpirun": "n1 n1 n2 n2 n3 n3",
             "srun -n 4": "n1 n1 n2 n3", "ramify run -n 4": "n1 n1 n2 n3",
             "srun -N 2": "n1 n1 n2 n2", "srun --ntasks-per-node 1": "n1 n2 n3",
             "mpirun -H n2,n3,n1": "n2 n3"}
    shell.write("job", "#!/bin/bash -e\n" + "".join(f"{step} {SPARE} {HOSTS}\n" for step in steps))
    job = "salloc -Q -k -N 4 --ntasks-per-node 2"
    assert dict(zip(steps, shell.text(f"{job} ./job").splitlines())) == steps
    assert shell.run(f"{job} srun -N 4 {SPARE} true", 1).message.startswith(
        "4 hosts for the ranks and 1 spare need 5 hosts, but there are only 4")
