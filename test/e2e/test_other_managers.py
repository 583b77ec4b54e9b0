"""Ramify within a job of a site's own Slurm, PBS, LSF or Grid Engine."""

import shutil

import pytest

from harness import assert_hello
from lab import Unavailable
from lab.machines import SLURM_ENVIRONMENT, START_SLURM, open_lab
from lab.processes import Descendants, wait_until
from lab.programs import mpi_program
from shell_harness import Shell
from test_spawn import SAY_WHERE, family

SALLOC = "/usr/bin/salloc --quiet -w 'n[2-3]' --ntasks-per-node=2"


@pytest.fixture(scope="module")
def slurm_lab():
    """Three hosts under real Slurm, which ssh cannot reach."""
    if not shutil.which("slurmctld", path="/usr/sbin"):
        raise Unavailable("Slurm is not installed")
    with open_lab(3) as lab:
        lab.run([START_SLURM])
        lab.path("/run/lab/bin/ssh").write_text("#!/bin/sh\necho ssh is barred >&2; exit 255\n")
        yield lab


@pytest.fixture
def slurm(slurm_lab, tmp_path):
    yield Shell(slurm_lab, tmp_path, SLURM_ENVIRONMENT)
    slurm_lab.await_idle_slurm()


@pytest.mark.parametrize("launcher", ["mpirun", "srun", "ramify run"])
def test_hello_in_a_real_allocation(slurm, launcher):
    output = slurm.run(f"{SALLOC} {launcher} {mpi_program('hello', 'ompi4')}")
    assert_hello(output, [2, 2])
    assert output.stderr == ""


def test_steps_keep_slurms_job_and_their_own_shape(slurm):
    slurm.write("job", """
        srun -n3 -m cyclic sh -c 'echo $SLURM_PROCID $(hostname) $((SLURM_JOB_ID - $0))' \\
          $SLURM_JOB_ID
        mpirun -H n3 sh -c 'echo alone $(hostname)'
        """)
    assert slurm.run(f"{SALLOC} sh job").lines == ["0 n2 0", "1 n3 0", "2 n2 0", "alone n3"]


def test_steps_in_the_groups_of_slurms_heterogeneous_job(slurm):
    slurm.write("job", """
        srun --het-group=1 echo alone
        srun -l echo a : sh -c 'echo $(hostname)'
        """)
    assert slurm.run("/usr/bin/salloc --quiet -w n1 -n1 : -w n3 -n2 sh job").lines == [
        "0: a", "1: n3", "2: n3", "alone", "alone"]


def test_the_real_scancel_leaves_nothing(slurm):
    files, processes = slurm.machine.temporary_files(), Descendants()
    job = slurm.start(f"{SALLOC} mpirun sh -c 'setsid sleep 1000 & echo $SLURM_JOB_ID; wait'")
    ids = {job.stdout.readline().decode().strip() for _ in range(4)}
    assert len(processes.named("ramify-agent")) == 2
    slurm.run(f"/usr/bin/scancel {ids.pop()}")
    job.communicate()
    assert job.returncode != 0
    wait_until(lambda: not list(processes))
    assert slurm.machine.temporary_files() == files


def test_commands_about_the_queue_reach_the_sites_own(slurm):
    assert slurm.text(f"{SALLOC} -J real squeue -h -n real -o %N") == "n[2-3]\n"


def test_a_private_queue(slurm):
    slurm.write("farm", """
        sinfo -h -o %N
        /usr/bin/scancel --signal USR1 $SLURM_JOB_ID  # As its --signal would.
        sbatch --quiet --wait -a 1-6 -o task.%a --wrap 'srun hostname'
        cat task.* | wc -l
        """)
    assert slurm.text(f"{SALLOC} ramify up -- sh farm") == "n[2-3]\n6\n"


@pytest.mark.parametrize("launcher", ["mpirun", "ramify run"])
@pytest.mark.parametrize("setting, text", [
    ("PBS_NODEFILE=file", "n2\nn2\nn1\n"),
    ("LSB_MCPU_HOSTS='n2 2 n1 1'", ""),
    ("LSB_HOSTS='n2 n2 n1'", ""),
    ("LSB_DJOB_HOSTFILE=file", "n2\r\nn2\r\nn1\r\n"),
    ("PE_HOSTFILE=file", "n2 2 all.q@n2 UNDEFINED\nn1 1 all.q@n1 <NULL>\n"),
])
def test_host_lists(login, launcher, setting, text):
    login.write("file", text)
    output = login.run(f"{setting} {launcher} sh -c 'echo $RAMIFY_RANK $(hostname)'")
    assert output.lines == ["0 n2", "1 n2", "2 n1"]


def test_a_missing_host_list_is_named(laptop):
    assert laptop.run("PBS_NODEFILE=absent mpirun true", 1).message.startswith("PBS_NODEFILE: ")


def test_a_spawn_reaches_the_allocations_other_host(slurm):
    python, script = family(slurm.cwd, "spawn(2).Disconnect()", SAY_WHERE)
    assert slurm.run(f"{SALLOC} mpirun -n 1 {python} {script}").lines == [
        "child 0 n2", "child 1 n3"]
