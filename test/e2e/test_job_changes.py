"""Jobs that are requeued or updated, that outlive their command, or that follow others."""

import pytest

from queue_harness import running
from shell_harness import Shell

GATE = "until [ -e gate ]; do sleep 0.02; done"
FOREVER = "touch began$SLURM_RESTART_COUNT; sleep 1000"


def until(condition):
    return f"until {condition}; do sleep 0.02; done"


def test_a_task_that_fails_requeues_itself_alone(queue_login):
    queue_login.write("job", """\
        #!/bin/bash
        #SBATCH -N2 -a 0-1 -o out.%a --open-mode=append
        echo run ${SLURM_RESTART_COUNT-first}
        srun test $SLURM_ARRAY_TASK_ID$SLURM_RESTART_COUNT != 0 2>/dev/null ||
          { scontrol requeue $SLURM_JOB_ID; sleep 1000; }
        """)
    assert queue_login.text("sbatch -Q --wait job; grep -h ^run out.0 out.1") == (
        "run first\nrun 1\nrun first\n")


def test_a_script_requeues_itself_at_its_time_limit(queue_login):
    queue_login.write("job", f"""\
        #!/bin/bash
        trap 'scontrol requeue $SLURM_JOB_ID; exit' TERM
        [ $SLURM_RESTART_COUNT ] && exec echo again
        {FOREVER} & wait
        """)
    assert queue_login.text(f"""
        id=$(sbatch --parsable -o out job); {until('[ -e began ]')}
        scontrol update JobId=$id TimeLimit=1s
        {until('[ $(squeue -h -t all -j $id -O RestartCnt) -gt 0 ]')}
        ramify log $id | grep -o 'reached its time limit' | uniq""") == "reached its time limit\n"


def test_a_requeued_job_stays_held_across_a_restart_and_keeps_its_dependents_waiting(local):
    with running(local) as queue:
        shell = Shell(local.machine, queue.cwd, {"RAMIFY_CLUSTER": str(queue.state)})
        shell.write("job", f"#!/bin/sh\n[ $SLURM_RESTART_COUNT ] || {{ {FOREVER}; }}\n")
        shell.run(f"""
            sbatch -N2 job; sbatch -d afterok:1 --wrap true
            {until('[ -e began ]')}; scontrol requeuehold 1""")
        queue.kill_controller()
        queue.do("up --config nodes.conf --virtual-hosts")
        assert shell.text(f"""
            {until('[ $(squeue -h -j 1 -o %t) = PD ]')}; squeue -h -S i -o '%i %r'
            scontrol release 1; ramify wait 2""") == "1 JobHeldUser\n2 Dependency\n"
        assert queue.job(1)["restarts"] == 1


def test_cancelling_beats_a_script_that_requeues_itself(queue_login):
    queue_login.write("job", f"""\
        #!/bin/bash
        trap 'scontrol requeue $SLURM_JOB_ID; exit' TERM
        {FOREVER} & wait
        """)
    assert queue_login.text(f"""
        id=$(sbatch --parsable job); {until('[ -e began ]')}
        scancel $id; ramify wait $id; sacct -nXP -j $id -o state""") == "CANCELLED\n"


@pytest.mark.parametrize("options, order, message", [
    ("--no-requeue", "requeue $id", "it was submitted with --no-requeue"),
    ("--hold", "requeue $id", "it is pending already"),
    ("--hold", "update JobId=$id Reboot=yes", "update 'reboot': that cannot be changed"),
    ("--hold -p all", "update JobId=$id TimeLimit=2:00:00", "partition all"),
])
def test_changes_that_are_refused(queue_login, options, order, message):
    assert message in queue_login.run(f"""
        id=$(sbatch --parsable {options} --wrap 'sleep 1000'); scontrol {order}""", 1).message


def test_updates(queue_login):
    assert queue_login.text(f"""
        id=$(sbatch --parsable -b now+1hour -a 1-3%1 --wrap 'touch $SLURM_ARRAY_TASK_ID; {GATE}')
        scontrol update job $id JobName=new Comment='a b' TimeLimit=5 ArrayTaskThrottle=2
        scontrol update JobId=$id StartTime=now
        {until('[ -e 1 -a -e 2 ]')}; squeue -h -j $id -S K -o '%j %k %l %r'""").splitlines() == [
        "new a b 5:00 None", "new a b 5:00 None", "new a b 5:00 JobArrayTaskLimit"]
    assert queue_login.text("""
        scontrol update NodeName=n7 State=DRAIN Reason='bad fan'; sinfo -h -n n7 -p all -o %E
        scontrol update NodeName=n7 State=RESUME; sinfo -h -n n7 -p all -o %t""") == (
        "bad fan\nidle\n")


def test_a_lowered_throttle_starts_no_task_until_fewer_run(queue_login):
    states = "squeue -h -r -j $id -S K -o %t | xargs"
    assert queue_login.text(f"""
        id=$(sbatch --parsable -a 1-6%3 --wrap 'touch $SLURM_ARRAY_TASK_ID; {GATE}')
        {until('[ -e 1 -a -e 2 -a -e 3 ]')}
        scontrol update JobId=$id ArrayTaskThrottle=1; {states}
        scancel ${{id}}_1 ${{id}}_2 ${{id}}_3; ramify wait ${{id}}_1 ${{id}}_2 ${{id}}_3
        {until('[ -e 4 ]')}; {states}""").splitlines() == ["R R R PD PD PD", "R PD PD"]


def test_a_step_that_starts_no_rank_is_still_finished(queue_login):
    queue_login.write("job", """\
        #!/bin/sh
        srun --test-only true
        srun --input missing true
        exit 0
        """)
    lines = queue_login.text("ramify log $(sbatch --parsable --wait job) | cut -c22-").splitlines()
    steps = [line.split(None, 1)[1] for line in lines if line.split()[0].endswith((".0", ".1"))]
    assert steps[1:] == ["failed, status 125: it ended before it started any rank"]


def test_sbatch_waits_for_the_exit_code_of_a_script_that_ends_in_a_failed_step(queue_login):
    queue_login.run("sbatch -Q --wait --wrap 'srun sh -c \"exit 3\"'", 3)


def test_a_running_job_gets_more_time_short_of_a_reservation(queue_login):
    output = queue_login.run(f"""
        id=$(sbatch --parsable -w n1 -t 5 --wrap '{FOREVER}'); {until('[ -e began ]')}
        ramify reserve soon n1 --start +1h
        scontrol update JobId=$id TimeLimit=90 || scontrol update JobId=$id TimeLimit=30
        ramify reserve --delete soon; squeue -h -j $id -o '%t %l'""")
    assert output.lines == ["R 30:00"]
    assert "would run into reservation soon" in output.message


def test_a_script_keeps_a_copy_of_itself(queue_login):
    script = "#!/bin/sh\nscontrol write batch_script $SLURM_JOB_ID copy\n"
    queue_login.write("job", script)
    assert queue_login.text("sbatch -Q --wait job; cat copy") == script


def test_an_allocation_with_no_shell_lasts_until_it_is_cancelled(queue_login):
    assert queue_login.text("""
        id=$(salloc --no-shell -w 'n[2-3]' 2>&1 | grep -o '[0-9]*$')
        srun --jobid $id hostname | sort; squeue -h -j $id -o '%j %t'
        scancel $id; ramify wait $id; squeue -h -j $id""") == "n2\nn3\nno-shell R\n"


def test_after_waits_only_for_a_start(queue_login):
    assert queue_login.text(f"""
        first=$(sbatch --parsable --hold --wrap '{GATE}')
        second=$(sbatch --parsable -d after:$first --wrap 'touch gate')
        squeue -h -j $second -o %r; scontrol release $first; ramify wait $first $second""") == (
        "Dependency\n")


def test_aftercorr_pairs_the_tasks_of_two_arrays(queue_login):
    assert queue_login.text(f"""
        first=$(sbatch --parsable -a 1-3 \\
                  --wrap 'case $SLURM_ARRAY_TASK_ID in 1) {GATE};; 2) exit 1; esac')
        second=$(sbatch --parsable -a 1-3 -d aftercorr:$first --wrap true)
        ramify wait ${{second}}_2 ${{second}}_3; sacct -nXP -j $second -o state""") == (
        "PENDING\nCANCELLED\nCOMPLETED\n")


def test_slurm_job_id_alone_leads_into_a_job(queue_login):
    assert queue_login.text("""
        id=$(salloc --no-shell -w n3 2>&1 | grep -o '[0-9]*$' | tail -1)
        SLURM_JOB_ID=$id srun -n1 sh -c "echo \\$((SLURM_JOB_ID - $id)) \\$(hostname)"
        """) == "0 n3\n"


def test_priority_zero_holds_a_job(queue_login):
    assert queue_login.text("""
        id=$(sbatch --parsable -b now+1hour --wrap true)
        scontrol update JobId=$id Priority=0 && scontrol update JobId=$id StartTime=now Account=x
        squeue -h -j $id -o %r""").startswith("JobHeld")


def test_a_singleton_waits_for_a_younger_namesake_that_runs(queue_login):
    assert queue_login.text(f"""
        older=$(sbatch --parsable -J same -H -d singleton --wrap true)
        sbatch -Q -J same -o /dev/null --wrap '{FOREVER}'
        {until("[ -e began ]")}
        scontrol release $older; squeue -h -j $older -o %r""") == "Dependency\n"
