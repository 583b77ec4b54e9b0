"""What the tools that drive sbatch and scontrol rely on, beside the output of queries."""

import gzip
import re
from pathlib import Path

import pytest

from lab import Unavailable
from option_tables import assert_all_known, table


def until(condition):
    return f"until {condition}; do sleep 0.02; done"


@pytest.mark.parametrize("command", ["srun", "sbatch", "salloc", "squeue", "sinfo", "sacct",
                                     "sstat", "scancel", "sbcast", "scontrol"])
def test_every_option_in_slurms_manual_is_known(command):
    page = Path(f"/usr/share/man/man1/{command}.1.gz")
    if not page.exists():
        raise Unavailable("Slurm's manual is not installed")
    text = re.sub(r"\\f.|\\", "", gzip.decompress(page.read_bytes()).decode())
    headings = re.findall(r"^\.TP.*\n(-.*)", text, re.MULTILINE)
    names = [name for line in headings for name in re.findall(r"(?:^|, )--?(\w[\w-]*)", line)]
    assert_all_known(f"options of {command}", names, table("options", command))


def test_the_version_names_slurms_release_first(laptop):
    for line in laptop.run("srun --version; sbatch -V; sinfo -V; scontrol --version").lines:
        assert re.fullmatch(r"slurm \d+\.\d+\.\d+ \(Ramify .*\)", line)


def test_work_for_a_cluster_that_is_down_does_not_run_here(laptop):
    for command in ["srun", "ramify run"]:
        output = laptop.run(f"! RAMIFY_CLUSTER=$PWD/state {command} touch ran")
        assert "no cluster is up" in output.message
    assert not (laptop.cwd / "ran").exists()


def test_missing_directories_for_output_are_made(queue_login):
    assert queue_login.text("""
        sbatch -Q -W -n2 -o a/b/out --wrap 'echo script
            srun -o c/%t echo own; srun -o d/all echo all'
        cat a/b/out c/0 c/1 d/all""").split() == ["script", "own", "own", "all", "all"]


def test_a_script_for_pbs_runs(queue_login):
    queue_login.write("job", """\
        #!/bin/sh
        #PBS -N named -o out
        #PBS -l nodes=2:ppn=2,walltime=5:00
        echo $SLURM_JOB_NAME $SLURM_NNODES $SLURM_NTASKS
        echo $((SLURM_JOB_END_TIME - SLURM_JOB_START_TIME))
        [ $PBS_O_WORKDIR = $PWD ] && [ $SLURM_TASK_PID = $$ ] && [ -w "$TMPDIR" ]
        """)
    assert queue_login.text("env -u TMPDIR sbatch -Q -W job && cat out") == "named 2 4\n300\n"


def test_an_updated_job_runs_as_updated(queue_login):
    assert queue_login.text("""
        id=$(sbatch --parsable -H -c1 -o old --wrap 'echo $SLURM_CPUS_PER_TASK $SLURM_NODELIST >&2')
        scontrol update JobId=$id StdOut=new CPUsPerTask=2 ReqNodeList=n3
        scontrol release $id; ramify wait $id; cat *""") == "2 n3\n"


def test_suspension_stops_the_script_and_its_steps(queue_login):
    def states(condition):
        return until(f"[ $(ps -o stat= -p $(cat pid* | paste -sd,) | grep -c T) {condition} ]")

    queue_login.write("job", """\
        #!/bin/sh
        trap 'echo saved >>out; exit' TERM
        echo $$ >pid
        srun sh -c 'echo $$ >pid$SLURM_PROCID; exec sleep 1000' &
        wait
        """)
    queue_login.run(f"""
        id=$(sbatch --parsable -N2 -o out job); {until('[ -s pid0 -a -s pid1 ]')}
        scontrol suspend $id; {states('= 3')}
        scontrol resume $id; {states('= 0')}
        scontrol suspend $id; {states('= 3')}
        scancel $id; ! ramify wait $id""")
    assert "saved" in (queue_login.cwd / "out").read_text()


def test_the_time_limit_is_told_in_slurms_words(queue_login):
    queue_login.run("sbatch -Q -W -t 1s -o out --wrap 'sleep 1000'", 1)
    assert re.search(r"JOB \d+ ON n\d CANCELLED AT \S+ DUE TO TIME LIMIT",
                     (queue_login.cwd / "out").read_text())


@pytest.mark.parametrize("line, phrase", [
    ("sbatch -p none --wrap true", "Batch job submission failed: Invalid partition name specified"),
    ("sbatch -N99 --wrap true", "Requested node configuration is not available"),
    ("sbatch -C none --wrap true", "Invalid feature specification"),
    ("sbatch -d afterok:99999 --wrap true", "Job dependency problem"),
    ("scontrol update JobId=99999 Name=x", "Invalid job id specified"),
    ("RAMIFY_CLUSTER=$PWD sbatch --wrap true", "Unable to contact slurm controller"),
])
def test_errors_hold_slurms_phrases(queue_login, line, phrase):
    assert phrase in queue_login.run(line, 1).stderr


def test_each_component_of_a_step_has_its_own_binding(queue_login):
    assert queue_login.run("""
        salloc -Q -N1 : -N1 srun --het-group=0 echo a : --het-group=1 --cpu-bind=none echo b
        """).lines == ["a", "b"]


def test_a_quiet_srun_does_not_say_what_it_waits_for(queue_login):
    output = queue_login.run("srun -Q --begin=now+2 true")
    assert output.stderr == ""


def test_an_unknown_option_cannot_control_the_terminal(laptop):
    assert "\x1b" not in laptop.run(r"srun $'--\e[2J' true", 255).stderr


def test_reservations_are_made_and_deleted(queue_login):
    assert queue_login.text("""
        scontrol create reservation ReservationName=own Nodes=n2 Duration=5 Users=root
        srun -p all --reservation=own hostname
        scontrol delete ReservationName=own""") == "n2\n"
