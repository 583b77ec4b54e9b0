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


@pytest.mark.slow
def test_submitit(shell):
    assert run_workflow(shell, "workflows", "python", "with_submitit.py") == (
        OUTCOMES + "requeue: 7\n")
    assert shell.text("sacct -nXP -j 1 -o Account,Restarts") == "physics|1\n"


@pytest.mark.slow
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
    """This takes a minute or more, since Snakemake 7 asks about one job every 33 seconds."""
    shutil.copy(WORKFLOWS / "Snakefile", shell.cwd)
    errors = shell.run(f"""
        sacctmgr -i add account physics
        {installed('/usr/bin/snakemake', 'snakemake')} --slurm --jobs 3 --keep-going \\
          --default-resources slurm_account=physics runtime=5 mem_mb=500 -- square.2 fail sleep &
        until [ -s sleeping ]; do sleep 0.05; done
        scancel $(<sleeping); wait $!""", status=1).stderr
    assert all(f"SLURM status is: '{state}'" in errors for state in ["FAILED", "CANCELLED"])
    assert shell.text("cat square.2; sacct -nXP -S now-1hour -o Account,State | sort").split() == [
        "4", "physics|CANCELLED", "physics|COMPLETED", "physics|FAILED"]
