"""Tools that drive Slurm each finish a workflow with a success, a failure and a cancel."""

import shutil
from pathlib import Path

import pytest
from lab.programs import installed, peer
from shell_harness import Shell

WORKFLOWS = Path(__file__).with_name("workflows")
OUTCOMES = "success: [4, 9]\nfailure: True\ncancel: CANCELLED\n"


@pytest.fixture
def shell(shared_lab, tmp_path):
    """A cluster of virtual hosts on a lab's login host, so that the tools need only loopback."""
    shell = Shell(shared_lab, tmp_path, {"RAMIFY_CLUSTER": str(tmp_path / "state"), "USER": "root"})
    shell.write("slurm.conf", """\
        NodeName=v[1-2] CPUs=4 RealMemory=8000
        PartitionName=main Nodes=ALL Default=YES
        """)
    shell.run("ramify up --config slurm.conf --virtual-hosts")
    yield shell
    shell.run("ramify down")


def run_workflow(shell, environment, program, script):
    return shell.text(f"PATH=$PATH:{peer(environment)}/bin "
                      f"{peer(environment)}/bin/{program} {WORKFLOWS / script}")


def test_submitit(shell):
    assert run_workflow(shell, "workflows", "python", "with_submitit.py") == (
        OUTCOMES + "requeue: 7\n")
    assert shell.text("sacct -nXP -j 1 -o Account,Restarts") == "physics|1\n"


def test_parsl(shell):
    assert run_workflow(shell, "workflows", "python", "with_parsl.py") == OUTCOMES


@pytest.mark.more_workflows
def test_dask_jobqueue(shell):
    assert run_workflow(shell, "more-workflows", "python", "with_dask.py") == OUTCOMES


@pytest.mark.more_workflows
def test_batchtools(shell):
    assert run_workflow(shell, "more-workflows", "Rscript", "with_batchtools.R") == OUTCOMES


@pytest.mark.more_workflows
def test_snakemake_with_an_account_that_no_job_has_used(shell):
    shutil.copy(WORKFLOWS / "Snakefile", shell.cwd)
    snakemake = (f"{installed('/usr/bin/snakemake', 'snakemake')} --slurm --jobs 4 --keep-going "
                 "--max-status-checks-per-second 5 "
                 "--default-resources slurm_account=physics runtime=5 mem_mb=500 --")
    shell.run("sacctmgr -i add account physics")
    errors = shell.run(f"{snakemake} square.2 square.3 fail", status=1).stderr
    assert "SLURM status is: 'FAILED'" in errors
    assert shell.text("cat square.2 square.3") == "4\n9\n"

    # With job control, a background command does not ignore SIGINT.
    assert shell.text(f"""
        set -m; {snakemake} sleep &
        until [ -e sleeping ]; do sleep 0.05; done
        kill -INT $!; wait; ramify wait 4
        sacct -nXP -o Account,State | sort""").splitlines() == [
        "physics|CANCELLED by 0", "physics|COMPLETED", "physics|COMPLETED", "physics|FAILED"]
