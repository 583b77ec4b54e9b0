"""sacct and its kin beside a cluster. The expected lines are those of Slurm 24.11 with slurmdbd."""

import json
import os
import pwd
import re

import pytest
from lab.machines import Machine
from shell_harness import Shell

USER = pwd.getpwuid(os.getuid()).pw_name


def start_cluster(directory):
    shell = Shell(Machine(), directory, {"RAMIFY_CLUSTER": str(directory / "state")})
    shell.write("slurm.conf", """\
        NodeName=n[1-2] CPUs=2 RealMemory=4096
        PartitionName=main Nodes=ALL Default=YES
        """)
    shell.run("ramify up --config slurm.conf --virtual-hosts")
    return shell


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Job 1 completed, 2 failed, 3 is a held array, 6 is heterogeneous, 8 was cancelled, 9 runs."""
    shell = start_cluster(tmp_path_factory.mktemp("history"))
    shell.run("""
        sbatch -Q -W -A grp -t 5 --mem=1536 -o /dev/null --wrap true
        sbatch -Q -W -J $'a|b\\nc' -o 'out-%j' --wrap 'srun sh -c "exit 3"; srun true; exit 2'
        sbatch -Q -H -a 1-5:2%2 --wrap 'echo task'
        sbatch -Q -W -o /dev/null -n1 : -n1 --wrap 'srun true : true; srun --het-group=1 true'
        sbatch -Q -b now+1hour --wrap true; scancel 8; ramify wait 8
        sbatch -Q -o /dev/null --wrap 'srun sh -c "touch began; exec sleep 1000"'
        until [ -e began ]; do sleep 0.02; done""")
    yield shell
    shell.run("ramify down")


@pytest.fixture
def empty(tmp_path):
    shell = start_cluster(tmp_path)
    yield shell
    shell.run("ramify down")


def test_the_default_table(history):
    assert history.text("sacct -j 1").splitlines() == [
        "JobID           JobName  Partition    Account  AllocCPUS      State ExitCode ",
        "------------ ---------- ---------- ---------- ---------- ---------- -------- ",
        "1                  wrap       main        grp          1  COMPLETED      0:0 ",
        "1.batch           batch                   grp          1  COMPLETED      0:0 "]


@pytest.mark.parametrize("options, ids", [
    ("-X -j 2 -j 1 -j 1,99", "1 2"),
    ("-X -S 1970-01-01", "1 2 6+0 6+1 9"),
    ("-X -S now-1day -A GRP -q normal -k 5", "1"),
    ("-X -S now-1day -E now -s f,CD -i 1 -I 1-2 -N n[1-2] -r main", "1 2 6+0 6+1"),
    ("-X -j 3,9 -s r", "9"),
    ("-j 3", "3_[1,3,5%2]"),
    ("-j 3 --array", "3_1 3_3 3_5"),
    ("-j 3_3", "3_3"),
    ("-j 2.1,1.batch", "1.batch 2.1"),
    ("-j 6", "6+0 6+0.batch 6+0.0 6+1 6+1.0 6+1.1"),
    ("-X -j 7", "6+1"),
    ("-X -j 7 --whole-hetjob", "6+0 6+1"),
    ("-X -j 6 --whole-hetjob=no", "6+0"),
])
def test_which_lines_are_shown(history, options, ids):
    assert history.text(f"set -f; sacct -nP -o jobid {options}").split() == ids.split()


@pytest.mark.parametrize("options, line", [
    ("-j 1 --format JobIDRaw,State,ExitCode -S 1970-01-01", "1|COMPLETED|0:0"),
    ("-j 1 -o reqmem -o alloctres,timelimit", "1.50G|billing=1,cpu=1,mem=1.50G,node=1|00:05:00"),
    ("-j 1 -o reqmem,maxrss --noconvert", "1536M|"),
    ("-j 2 -o jobname,exitcode,derivedexitcode", "a_b c|2:0|3:0"),
    ("-j 8 -o state,start,alloccpus,nodelist", "CANCELLED|None|0|None assigned"),
])
def test_values(history, options, line):
    assert history.text(f"sacct -nXP {options}") == line + "\n"


def test_every_field_keeps_its_column(history):
    fields = history.text("sacct --helpformat").split()
    lines = history.text("sacct -P -o ALL -j 1,2,3,6,8,9").splitlines()
    assert lines[0].split("|") == fields and len(fields) == 118
    assert {line.count("|") for line in lines} == {117}
    assert history.text("sacct -T -l -P -S 010120").splitlines()[1].count("|") == 53


def test_json_scripts_and_patterns(history):
    failed, array = json.loads(history.text("sacct --json -j 2,3"))["jobs"]
    assert (failed["name"], failed["state"]["current"]) == ("a|b\nc", ["FAILED"])
    assert failed["exit_code"]["return_code"] == {"set": True, "infinite": False, "number": 2}
    assert [step["step"]["id"] for step in failed["steps"]] == ["2.batch", "2.0", "2.1"]
    assert failed["stdout_expanded"] == str(history.cwd / "out-2")
    assert array["array"]["task"] == "0x2A"
    assert "echo task" in history.text("sacct -B -j 3")
    assert history.text("sacct -B -j 1") == f"Batch Script for 1\n{'-' * 80}\n#!/bin/sh\ntrue\n"


def test_sstat_and_seff(history):
    assert history.text("sstat -nP -o jobid,ntasks 9; sstat -anP -o jobid -j 9") == (
        "9.0|1\n9.batch\n9.0\n")
    assert "No steps running for job 1" in history.run("sstat -j 1").stderr
    report = history.text("seff 1").splitlines()
    assert "State: COMPLETED (exit code 0)" in report
    assert re.fullmatch(r"Memory Efficiency: [\d.]+% of 1.50 GB \(1.50 GB/node\)", report[-1])
    history.run("seff 99", status=2)


def test_the_accounts_that_snakemake_looks_for(empty):
    check = f"""sacctmgr -n -s list user {USER} format=account%256
                sshare -U --format Account%256 --noheader"""
    assert empty.text(check) == " " * 257 + "\n"  # Its newer releases then accept any account.
    empty.run(f"""set -e; sacctmgr -i add account added description=x
                  sacctmgr -i add user {USER} account=joined; sbatch -H -A used --wrap true""")
    assert empty.text("export SBATCH_ACCOUNT=named\n" + check).split() == (
        ["added", "joined", "named", "used"] * 2)
    for line, reason in [("add account a MaxJobs=1", "no limits"), ("add user zz a=b", "one user"),
                         ("delete account added", "state/accounts"), ("list events", "keeps no")]:
        assert reason in empty.run(f"sacctmgr {line}", status=1).stderr
