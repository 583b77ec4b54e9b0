"""The ways in which job scripts ask Slurm for GPUs."""

import pytest

from lab.machines import Machine
from shell_harness import Shell

NODES = "NodeName=g[1-3] Sockets=2 CoresPerSocket=8 RealMemory=64000 Gres=gpu:a100:4,scratch:100G"
SHOW = "sh -c 'echo $SLURMD_NODENAME:$CUDA_VISIBLE_DEVICES'"


@pytest.fixture(scope="module")
def gpus(tmp_path_factory):
    directory = tmp_path_factory.mktemp("gpus")
    shell = Shell(Machine(), directory, {"RAMIFY_CLUSTER": str(directory / "state")})
    shell.write("nodes.conf", NODES)
    shell.run("ramify up --config nodes.conf --virtual-hosts")
    yield shell
    shell.run("ramify down")


@pytest.mark.parametrize("job, step, seen", [
    ("--gpus=8", "", "g1:0,1,2,3 g2:0,1,2,3"),
    ("--gpus=a100:6 -n2 --cpus-per-gpu=4 --mem-per-gpu=16000", "", "g1:0,1,2 g2:0,1,2"),
    ("--gpus=2 -n2 -c16", "", "g1:0 g2:0"),
    ("-n2 --ntasks-per-gpu=2", "", "g1:0 g1:0"),
    ("--gpus-per-socket=1 --sockets-per-node=2", "", "g1:0,1"),
    ("--gres=gpu:a100:2,scratch:10G -n2", "--gpus-per-task=1", "g1:0 g1:1"),
    ("-N2 --gres=gpu:4", "-n1 --gpus=1", "g1:0"),
    ("-N2 --gpus-per-node=2 --ntasks-per-node=2", "--gpus=4 --gpu-bind=single:1",
     "g1:0 g1:1 g2:0 g2:1"),
    ("-n1 : -n2 --gpus-per-task=1", "--het-group=1", "g2:0 g2:1"),
    ("-n1 : -n2 --gpus-per-task=1", "--het-group=0,1", "g1: g2:0 g2:1"),
    ("-n2 --gpus-per-task=1 : -n2 --gpus-per-task=2", "--het-group=0,1",
     "g1:0 g1:1 g2:0,1 g2:2,3"),
    ("-n4 --gres=gpu:4", "--overlap -n1 --gres=gpu:1", "g1:0"),
    ("-n4 --gres=gpu:4", "-n1 --gres=none", "g1:"),
    ("-N1-3 --gpus=8", "", "g1:0,1,2,3 g2:0,1,2,3"),
])
def test_what_tasks_see(gpus, job, step, seen):
    assert gpus.run(f"salloc -Q {job} srun {step} {SHOW}").lines == seen.split()


@pytest.mark.parametrize("line, seen", [
    ("srun -N2 -n3 --gpus-per-task=1", "g1:2:2 g1:2:2 g2:1:1"),
    ("srun --gres=none", "g1::2 g1::2 g2::1"),
    ("mpirun", "g1:2:2 g1:2:2 g2:1:1"),
    ("ramify run -n3", "g1:2:2 g1:2:2 g2:1:1"),
])
def test_each_node_has_its_own_variables(gpus, line, seen):
    gpus.write("job", f"""\
        #!/bin/sh
        {line} sh -c 'echo $SLURMD_NODENAME:$SLURM_GPUS_ON_NODE:$SLURM_CPUS_ON_NODE'
        """)
    output = gpus.run("sbatch -Q -W -o out -N2 -n3 --gpus-per-task=1 job; cat out")
    assert output.lines == seen.split()


def test_memory_is_charged_for_each_gpu(gpus):
    shown = gpus.text("""salloc -Q -w g1 -n1 -c3 --gpus-per-task=2 --mem-per-gpu=1000 \\
                           sh -c 'scontrol show node g1; scontrol show job $SLURM_JOB_ID'""")
    assert {"AllocMem=2000", "MemPerTres=gres/gpu:1000"} <= set(shown.split())


def test_srun_alone_spreads_its_gpus(gpus):
    assert gpus.run(f"srun -G6 {SHOW}").lines == ["g1:0,1,2", "g2:0,1,2"]
    assert "this can never run" in gpus.run("srun -G6 -n1 true", 1).message


def test_only_the_component_that_asks_gets_gpus(gpus):
    assert gpus.run(f"srun -n1 {SHOW} : -n2 --gpus-per-task=1 {SHOW}").lines == [
        "g1:", "g2:0", "g2:1"]
