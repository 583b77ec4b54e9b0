"""An array of a million tasks, through Slurm's commands."""

from queue_harness import running
from shell_harness import Shell


def test_ranges_of_a_million_tasks_are_listed_changed_and_cancelled(local):
    with running(local) as queue:
        shell = Shell(local.machine, queue.cwd, {"RAMIFY_CLUSTER": str(queue.state)})
        assert shell.text("""
            sbatch -Q -H -J many -a 1-1000000 -o out.%a --wrap 'echo $SLURM_ARRAY_TASK_COUNT'
            scontrol update 'JobId=1_[500001-1000000]' Name=late
            squeue -h -S K -o '%K %j'
            scancel -n late '1_[4-999998]'; scancel '1_[4-500000]'
            squeue -h -r -S A -o '%i %A'
            scancel -n late; scontrol release 1_2; ramify wait 1_2; cat out.2
            scancel -t PD 3; squeue -h -o %i""").splitlines() == [
            "1-500000 many", "500001-1000000 late",
            "1_1 1", "1_2 2", "1_3 3", "1_999999 999999", "1_1000000 1000000", "1000000", "1_1"]
