"""The keys of slurm.conf that decide what a job gets, in a running cluster."""

import gzip
import json
import re
from pathlib import Path

import pytest

from lab.machines import Machine
from option_tables import assert_all_known
from shell_harness import Shell

SITE = """\
    ClusterName=site SelectTypeParameters=CR_Core_Memory MaxArraySize=10
    NodeName=DEFAULT Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=1000
    NodeName=g[1-2] Gres=gpu:a:2,gpu:b:1
    NodeName=r1 CoreSpecCount=1 MemSpecLimit=200
    NodeName=s1
    PartitionName=gpu Nodes=g[1-2] Default=YES
    PartitionName=cpu Nodes=g1 SelectTypeParameters=CR_CPU
    PartitionName=socket Nodes=g1 SelectTypeParameters=CR_Socket
    PartitionName=defaults Nodes=g1 DefCpuPerGPU=4
    PartitionName=reserved Nodes=r1 Exclusive=NODE
    PartitionName=force Nodes=s1 OverSubscribe=FORCE:2
    PartitionName=yes Nodes=s1 OverSubscribe=YES:2
    PartitionName=low Nodes=s1
    PartitionName=high Nodes=s1 PriorityTier=2
    PartitionName=down Nodes=s1 State=DOWN
    PartitionName=drain Nodes=s1 State=DRAIN
    """
GRES = """\
    NodeName=g2 Name=gpu Type=a File=/dev/nvidia[1-2]
    NodeName=g2 Name=gpu Type=b File=/dev/nvidia0
    """
SHOW = "sh -c 'echo $SLURMD_NODENAME:$SLURM_CPUS_ON_NODE:$CUDA_VISIBLE_DEVICES'"
MANUAL = Path("/usr/share/man/man5/slurm.conf.5.gz")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    shell = Shell(Machine(), directory, {"RAMIFY_CLUSTER": str(directory / "state")})
    shell.write("slurm.conf", SITE)
    shell.write("gres.conf", GRES)
    shell.run("ramify up --config slurm.conf --virtual-hosts")
    yield shell
    shell.run("ramify down")


@pytest.mark.parametrize("line, seen", [
    ("srun --gres=gpu:b:1", "g1:2:2"),
    ("srun -w g2 --gpus=B:1", "g2:2:0"),
    ("srun -n2 --gpus-per-task=a:1 -w g2", "g2:2:1 g2:2:2"),
    ("srun --gres=gpu:a:1,gpu:b:1", "g1:2:0,2"),
    ("salloc -Q --gres=gpu:3 srun --gpus-per-node=b:1", "g1:2:2"),
    ("salloc -Q --gres=gpu:3 srun --overlap --gres=gpu:b:1", "g1:2:2"),
    ("srun -N2 --gpus=5", "g1:2:0,1,2 g2:2:0,1"),
    ("salloc -Q -N2 --gpus=5 srun --gpus=5", "g1:2:0,1,2 g2:2:0,1"),
    ("srun -p cpu", "g1:1:"),
    ("srun -p socket", "g1:4:"),
    ("srun -p defaults -G1", "g1:4:0"),
    ("srun -p reserved", "r1:6:"),
])
def test_what_tasks_get(site, line, seen):
    assert site.run(f"{line} {SHOW}").lines == seen.split()


def states_of(site, *jobs):
    """Submits jobs that each want all of s1, and returns their states once the first has ended."""
    submit = "sbatch --parsable -n8 -o /dev/null --wrap 'sleep 600'"
    first, *ids = site.text("; ".join(f"{submit} {job}" for job in ("-p low", *jobs))).split()
    states = site.text(f"""scancel {first}; ramify wait {first} 2>/dev/null
                           while ramify jobs --json | grep -q '"starting"'; do sleep 0.02; done
                           squeue -h -S i -o %t -j {','.join(ids)}""")
    site.run(f"scancel {' '.join(ids)}; ramify wait {' '.join(ids)} 2>/dev/null; true")
    return states.split()


@pytest.mark.parametrize("jobs, states", [
    (["-p force"] * 3, "R R PD"),
    (["-p yes -s", "-p yes --oversubscribe", "-p yes"], "R R PD"),
    (["-p yes", "-p yes -s"], "R PD"),
    (["-p low --priority=9", "-p high"], "PD R"),
    (["-p down", "-p low"], "PD R"),
])
def test_which_jobs_run(site, jobs, states):
    assert states_of(site, *jobs) == states.split()


@pytest.mark.parametrize("options, message", [
    ("-p drain", "the State of partition drain is DRAIN"),
    ("--array=9-10", "every index must be under MaxArraySize, which is 10"),
    ("-p reserved --mem=801", "this can never run"),
])
def test_which_jobs_are_refused(site, options, message):
    assert message in site.run(f"sbatch {options} --wrap true", 1).message


def keys_in_manual(section):
    """A key's values are indented beneath it, though some releases end an indent twice."""
    parts = gzip.decompress(MANUAL.read_bytes()).decode().split('\n.SH "')
    text = next(part for part in parts if part.startswith(section))
    keys, depth = [], 0
    for request, key in re.findall(r"^\.(R[SE])|^\.TP.*\n\\fB([A-Z]\w*)\\fR", text, re.M):
        depth = max(depth + {"RS": 1, "RE": -1}.get(request, 0), 0)
        if key and depth == 0:
            keys.append(key)
    return keys


@pytest.mark.skipif(not MANUAL.exists(), reason="Slurm's manual is not installed")
@pytest.mark.parametrize("section, line", [
    ("PARAMETERS", "NodeName=n\n"),
    ("NODE", ""),
    ("PARTITION", "NodeName=n\nPartitionName=p "),
])
def test_every_key_in_slurms_manual_is_classified(laptop, section, line):
    values = {"State": "DOWN", "Nodes": "n", "OverSubscribe": "NO", "Shared": "NO",
              "Exclusive": "NO", "CPUs": "2", "RealMemory": "2", "CoreSpecCount": "0",
              "CoresPerSocket": "2",
              "SelectType": "select/linear", "SelectTypeParameters": "CR_Core"}
    keys = keys_in_manual(section)
    laptop.write("slurm.conf", line + " ".join(f"{key}={values.get(key, 1)}" for key in keys))
    answer = json.loads(laptop.text("ramify config check slurm.conf --json"))
    verdicts = dict.fromkeys(keys, "working")
    verdicts |= {each["key"]: "harmless" for each in answer["ignored"]}
    for warning in answer["warnings"]:
        if unobeyed := re.search(r" (\w+)='.*': it is not obeyed", warning):
            verdicts[unobeyed[1]] = "refused"
    for key in answer["unknown"]:
        del verdicts[key]
    assert_all_known(f"keys of slurm.conf ({section.lower()})", keys, verdicts)
