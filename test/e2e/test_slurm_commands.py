"""The commands that scripts call around srun."""

import pytest

GATE = "touch began; until [ -e gate ]; do sleep 0.02; done"
BEGUN = "until [ -e began ]; do sleep 0.02; done"


def test_host_lists_need_no_cluster(laptop):
    assert laptop.text("""
        scontrol show hostnames 'n[09-10],a'
        SLURM_JOB_NODELIST='b[1-2]' scontrol show hostname
        scontrol show hostlist n2,n3,n1
        scontrol show hostlistsorted n2,n3,n1""") == "n09\nn10\na\nb1\nb2\nn[2-3,1]\nn[1-3]\n"


def test_arrays_and_dependencies(queue_login):
    assert queue_login.text("""
        first=$(sbatch --parsable -a 1-5:2%1 -o task.%a \\
                  --wrap 'echo $SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT')
        sbatch -Q --wait -d afterok:$first -o all --wrap 'cat task.*'
        cat all""") == "1/3\n3/3\n5/3\n"


def test_a_waiting_job_has_slurms_word_and_our_explanation(queue_login):
    lines = queue_login.text(f"""
        sbatch -Q -w n1 --exclusive --wrap '{GATE}'; {BEGUN}
        id=$(sbatch --parsable -w n1 --wrap true)
        squeue -h -j $id -o '%t %R'
        scontrol hold $id; squeue -h -j $id -o %r
        scontrol release $id; scontrol show job $id""").splitlines()
    assert lines[:2] == ["PD (Resources)", "JobHeldUser"]
    assert "   JobState=PENDING Reason=Resources Dependency=(null)" in lines
    assert any(line.startswith("   Explanation=") and "job " in line for line in lines)


def test_accounting_lists_the_steps(queue_login):
    text = queue_login.text("""
        id=$(sbatch --parsable --wait -J sim -n2 --wrap 'srun true; srun -n1 sh -c "exit 3"')
        echo $?
        sacct -j $id -nP -o jobid,jobname,state,exitcode | sed "s/^$id/J/"
        sacct -j $id -nX -o state""")
    assert text.splitlines() == ["3", "J|sim|FAILED|3:0", "J.batch|batch|FAILED|3:0",
                                 "J.0|true|COMPLETED|0:0", "J.1|sh|FAILED|3:0", "    FAILED "]


def test_a_step_that_starts_no_task_is_not_recorded_as_lost(queue_login):
    lines = queue_login.text("""
        id=$(sbatch --parsable --wait -o /dev/null \\
               --wrap 'srun --test-only true; srun -o . true; mpirun -stdin 9 true; true')
        sacct -j $id -nP -o jobname,state,exitcode; ramify log $id""").splitlines()
    assert [line for line in lines if line.startswith("true|")] == ["true|FAILED|125:0"] * 2
    assert not any("went away" in line for line in lines)


def test_signals_reach_the_script(queue_login):
    queue_login.write("job", f"#!/bin/bash\ntrap 'echo warned; exit' USR1\n{GATE}\n")
    assert queue_login.text(f"""
        id=$(sbatch --parsable -o out job); {BEGUN}
        scancel -b -s USR1 $id; ramify wait $id
        sbatch -Q --wait -t 1 --signal=B:USR1@55 -o out --open-mode=append job
        cat out""") == "warned\nwarned\n"


def test_what_polling_scripts_ask(queue_login):
    assert queue_login.text(f"""
        id=$(sbatch --parsable -w n2 --nice=5 --wrap 'srun -J inner sh -c "{GATE}"'); {BEGUN}
        squeue -h -j $id,999999 -o '%t %y'
        squeue -h -s -j $id -o '%i %j %N' | sed s/^$id/J/
        scontrol ping | grep -o 'is UP'; scontrol show config | awk '/^ClusterName/ {{print $3}}'
        """).splitlines() == ["R 5", "J.0 inner n2", "J.batch batch n2", "is UP", "ramify"]


def test_srun_lets_nodes_and_tasks_beat_a_ceiling_that_contradicts_them(queue_login):
    output = queue_login.run("srun -w 'n[1-2]' -N2 -n4 --tasks-per-node 1 hostname")
    assert output.lines == ["n1", "n1", "n2", "n2"]
    assert output.message == "--tasks-per-node is left out: it is too low for 4 tasks on 2 nodes"


def test_sbcast(queue_login):
    assert queue_login.text("""
        echo data >file
        salloc -Q -N2 sh -c 'sbcast file /dev/shm/copy &&
                               srun sh -c "cat /dev/shm/copy; rm /dev/shm/copy"'""") == "data\n" * 2


def test_nodes_and_partitions(queue_login):
    assert queue_login.text("sinfo -h -p all -n 'n[6-8]' -N -o '%N %c %m %t'") == (
        "n6 16 16000 idle\nn7 4 4000 idle\nn8 32 64000 idle\n")
    assert "CPUTot=4" in queue_login.text("scontrol show node n7").split()
    assert "MaxTime=01:00:00" in queue_login.text("scontrol show partition all").split()


@pytest.mark.parametrize("script, status, message", [
    ("#!/bin/sh\r\n#SBATCH -n1\r\n", 1, "'job' has Windows line ends (CRLF) from line 1 on"),
    ("#!/bin/sh\n#SBATCH -n1\r\n", 1, "job:2: it has a Windows line end"),
    ("#!/bin/sh\n\n#SBATCH --tim-limit=5\n", 255, "job:3: --tim-limit is no option of sbatch"),
    ("#!/bin/sh\n#SBATCH –nodes=2\n", 255, "job:2: '–nodes=2' is not an option. Its dash is"),
    ("#!/bin/sh\n#SBATCH -J 'open\n", 255, "job:2: a ' is never closed"),
    ("#!/bin/sh\n#SBATCH --mem=lots\n", 255, "job:2: --mem: 'lots'"),
    ("#!/bin/sh\ncd .\n#SBATCH -n1\n", 0, "job:3: this #SBATCH is not read, since it follows"),
])
def test_faulty_scripts_get_the_line(queue_login, script, status, message):
    (queue_login.cwd / "job").write_bytes(script.encode())
    assert queue_login.run("sbatch job", status).message.startswith(message)


def test_job_names_stay_text(queue_login):
    name = "a'; DROP TABLE jobs; $(touch ran) %j"
    queue_login.write("name", name)
    assert queue_login.text("""
        id=$(sbatch --parsable --wait -J "$(<name)" -o %x --wrap true)
        sacct -j $id -nXP -o jobname""") == name + "\n"
    assert {path.name for path in queue_login.cwd.iterdir()} == {"name", name}


def test_a_login_shell_keeps_the_compatible_commands(queue_login):
    queue_login.write("job", "#!/bin/bash -l\n#SBATCH -o out\nsrun --version; echo $LINENO\n")
    assert queue_login.text("sbatch -Q --wait job; cut -d' ' -f3 out") == "(Ramify\n3\n"


def test_a_command_that_waits_brings_its_own_cluster(laptop):
    assert laptop.text("""
        salloc -Q -p any srun echo one
        sbatch -Q --wait -o out --wrap 'srun echo two'; cat out""") == "one\ntwo\n"
    assert "'ramify up'" in laptop.run("sbatch --wrap true", 1).message
