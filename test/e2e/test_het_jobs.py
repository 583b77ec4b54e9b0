"""Heterogeneous jobs. The layouts and variables are those that Slurm 22.05 gave."""

import pytest

from harness import assert_hello
from lab.programs import mpi_program

SALLOC = "salloc -Q -w n1 -n2 -c2 : -w 'n[2-3]' -n4 -p all"


def test_a_script_with_components(queue_login):
    queue_login.write("job", """\
        #!/bin/bash
        #SBATCH -o out -t 5 -A lab -n2 -c2 -C gpu --mem=1000
        #SBATCH hetjob
        #SBATCH -N2 -n4 -p all -C rack3
        echo $SLURM_HET_SIZE $SLURM_JOB_NODELIST $SLURM_JOB_NODELIST_HET_GROUP_1
        echo $SLURM_NTASKS_HET_GROUP_1 $SLURM_CPUS_PER_TASK_HET_GROUP_0 \\
             $((SLURM_JOB_ID_HET_GROUP_1 - SLURM_JOB_ID))
        squeue -h -S i -j $SLURM_JOB_ID -o '%i %P %l %a %N' | sed s/^$SLURM_JOB_ID/J/
        squeue -h -j $SLURM_JOB_ID_HET_GROUP_1 -o %N
        srun --het-group=1 -n1 sh -c 'echo $SLURM_JOB_PARTITION $SLURM_JOB_NODELIST'
        """)
    assert queue_login.text("sbatch -Q --wait job; cat out").splitlines() == [
        "2 n1 n[7-8]", "4 2 1", "J+0 main 5:00 lab n1", "J+1 all 5:00 lab n[7-8]", "n[7-8]",
        "all n[7-8]"]


@pytest.mark.parametrize("line, hosts", [
    ("hostname", "n1 n1"),
    ("--het-group=1 hostname", "n2 n2 n3 n3"),
    ("--het-group=0,1 hostname", "n1 n1 n2 n2 n3 n3"),
    ("hostname : hostname", "n1 n1 n2 n2 n3 n3"),
    ("--het-group=1 -n1 hostname : --het-group=0 hostname", "n1 n1 n2"),
    ("--het-group=0-1 -n2 hostname", "n1 n1 n2 n3"),
    ("hostname : -m cyclic hostname", "n1 n1 n2 n3 n2 n3"),
])
def test_steps_in_groups(queue_login, line, hosts):
    assert queue_login.run(f"{SALLOC} srun -l {line}").lines == [
        f"{rank}: {host}" for rank, host in enumerate(hosts.split())]


@pytest.mark.parametrize("launcher", ["srun --het-group=0-1", "mpirun"])
def test_the_groups_make_one_world(queue_login, launcher):
    assert_hello(queue_login.run(f"{SALLOC} {launcher} {mpi_program('hello', 'ompi4')}"), [2, 2, 2])


def test_a_step_in_a_plain_job_may_number_its_components(queue_login):
    assert queue_login.run("""
        salloc -Q -w 'n[1-2]' --exclusive srun -l --het-group=0 -N1 --tasks-per-node=2 hostname \\
          : --het-group=1 -N1 hostname""").lines == ["0: n1", "1: n1", "2: n2"]


def test_srun_alone_takes_components_from_different_nodes(queue_login):
    assert queue_login.run("srun -l -p all -C small hostname : -n2 -C 'gpu&amd' -p main hostname"
                           ).lines == ["0: n7", "1: n4", "2: n4"]


def test_a_job_waits_until_all_its_components_fit(queue_login):
    assert queue_login.text("""
        first=$(sbatch --parsable -w n2 --exclusive --wrap 'touch began; sleep 1000')
        until [ -e began ]; do sleep 0.02; done
        id=$(sbatch --parsable -w n1 : -w n2 -o out --wrap 'srun hostname : hostname')
        squeue -h -j $id -o '%t %r'; ramify explain $id | grep "job $first" >why &&
        scancel $first; ramify wait $id; sort out""") == "PD Resources\n" * 2 + "n1\nn2\n"


@pytest.mark.parametrize("line, message", [
    (f"{SALLOC} srun --het-group=2 true", "has components 0 to 1"),
    (f"{SALLOC} srun --het-group=0 true : --het-group=0 true", "can use group 0 only once"),
    (f"{SALLOC} srun --het-group=1 -w n1 true", "+1 has n[2-3], and not n1"),
    ("salloc -Q srun --het-group=1 true", "has no components"),
    ("srun --het-group=1 true", "it is for a step within a heterogeneous job"),
    ("sbatch -w n1 : -w n1 --wrap true", "give each component nodes of its own"),
    ("sbatch -n1 : -N99 --wrap true", "component 1: this can never run"),
    ("sbatch -n1 : -n1 -a 1-2 --wrap true", "a job with components cannot be an array"),
    ("scancel $(sbatch --parsable -H -n1 : -n1 --wrap true)+1", "Name the whole job"),
])
def test_refusals(queue_login, line, message):
    assert message in queue_login.run(line, 1).message


def test_a_job_waits_for_every_components_dependency(queue_login):
    assert queue_login.text("""
        held=$(sbatch --parsable -H --wrap true)
        done=$(sbatch --parsable -W -o /dev/null --wrap true)
        job=$(sbatch --parsable -d afterok:$done : -d afterok:$held --wrap true)
        squeue -h -j $job -o %r | sort -u""") == "Dependency\n"


def test_each_group_keeps_its_own_cpus_per_task(queue_login):
    assert queue_login.run("salloc -Q -n1 -c1 : -n1 -c4 srun -l --het-group=0,1 "
                           "printenv SLURM_CPUS_PER_TASK").lines == ["0: 1", "1: 4"]


def test_the_steps_options_may_be_typed_for_a_later_group(queue_login):
    queue_login.run("salloc -Q -n1 : -n1 srun --het-group=1 --task-prolog=/bin/true true "
                    ": --het-group=0 true")
