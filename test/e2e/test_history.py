"""Long listings, the earlier runs of a job, 'ramify usage' and 'ramify prune'."""

import json


def test_listings_of_several_pages_are_whole(laptop):
    laptop.write("conf", "NodeName=localhost CPUs=1\n")
    laptop.write("script", """\
        set -e
        sbatch -Q -W -J early -o /dev/null --wrap true
        scancel "$(sbatch --parsable -H -a 1-4200 --wrap true)"
        sacct -nXP -o jobid -S 2020-01-01 --name early
        sacct -nXP -o jobid,state -j 2
        sacct -XP -o jobid -j 2 --array | sed -n '1,2p;$p;$='
        sacct -j 1,2_7 --json >sacct.json
        ramify jobs --all --json >jobs.json
        ramify jobs --all | grep -c ^JOB""")
    assert laptop.text("ramify up --config conf -- bash script").splitlines() == [
        "1", "2_[1-4200]|CANCELLED", "JobID", "2_1", "2_4200", "4201", "1"]
    jobs = json.loads((laptop.cwd / "jobs.json").read_text())
    assert [job["id"] for job in jobs] == list(range(1, 4202))
    accounted = json.loads((laptop.cwd / "sacct.json").read_text())
    assert [job["job_id"] for job in accounted["jobs"]] == [1, 8]


def test_earlier_runs_are_listed_summed_and_pruned(laptop):
    laptop.write("conf", "NodeName=localhost CPUs=1\nPurgeJobAfter=12months\n")
    laptop.write("script", """\
        set -e
        sbatch -Q -W -A lab -o /dev/null --wrap 'srun true'
        scontrol requeuehold 1
        scontrol update job=1 starttime=now
        scontrol release 1
        ramify wait 1
        sacct -nPD -j 1 -o jobid,state
        sacct -nPX -j 1 -o state,restarts
        sacct -nPX -s RQ -S 2020-01-01 -E now -o jobid
        ramify usage --by account --json >usage.json
        for options in '' '--older-than 30' '--older-than 6m' '--before 2999-01-01'; do
          ramify prune $options 2>/dev/null || echo refused
        done
        ramify prune --older-than 1d | cut -d' ' -f1-4
        ramify prune --before now --dry-run | cut -d' ' -f1-4
        ramify prune --before now | sed -n 's/ that.*//p'
        ramify log 1 2>&1 || true
        sacct -n -j 1 2>&1
        sbatch --parsable -H --wrap true""")
    assert laptop.text("ramify up --config conf -- bash script").splitlines() == [
        "1|REQUEUED", "1.batch|COMPLETED", "1.0|COMPLETED",
        "1|COMPLETED", "1.batch|COMPLETED", "1.0|COMPLETED", "COMPLETED|1", "1", *["refused"] * 4,
        "There is no job", "Would prune 1 job", "Pruned 1 job",
        *["ramify: job 1 has been pruned from the history"] * 2, "2"]
    [group] = json.loads((laptop.cwd / "usage.json").read_text())["groups"]
    assert (group["account"], group["jobs"], group["runs"]) == ("lab", 1, 2)
