"""What the recorded cases do not show of srun."""

import os

import pytest

from harness import assert_hello
from lab.programs import mpi_program


@pytest.mark.parametrize("option", ["", "--mpi=pmix_v3", "--mpi=pmi2"])
def test_hello_with_any_protocol_named(queue_login, option):
    assert_hello(queue_login.run(f"srun {option} -N2 -n3 {mpi_program('hello', 'ompi4')}"), [2, 1])


def test_with_no_cluster_it_serves_this_machine(laptop):
    assert laptop.run("srun -p gpu -n 9 -c 4 printenv SLURM_PROCID").lines == list("012345678")
    assert "pmix" in laptop.text("srun --mpi=list")


def test_with_no_cluster_it_serves_the_configured_nodes(login):
    login.write("nodes.conf", "NodeName=n[1-2] CPUs=2\nNodeName=n3 CPUs=2 Features=big\n")
    assert login.text("RAMIFY_CONFIG=nodes.conf srun -C big hostname") == "n3\n"


def test_heterogeneous_steps_share_one_world(queue_login):
    hello = mpi_program("hello", "ompi4")
    assert_hello(queue_login.run(f"srun -N1 -n1 {hello} : -N2 -n4 {hello}"), [1, 2, 2])
    assert queue_login.run("srun -l -n1 echo a : -n2 echo b").lines == ["0: a", "1: b", "2: b"]


def test_components_share_nodes_where_there_are_too_few(queue_login):
    assert queue_login.run("salloc -Q -w n1 -n2 srun -l -n1 hostname : -n1 hostname").lines == [
        "0: n1", "1: n1"]


def test_a_terminal_for_task_0(laptop):
    laptop.run("""script -qec "srun --pty sh -c 'test -t 0 -a -t 1 && exit 7'" /dev/null""", 7)


def test_unbuffered_output_arrives_before_the_end(laptop):
    step = laptop.start("""exec srun -u /usr/bin/python3 -c 'import ctypes, signal
ctypes.CDLL(None).puts(b"early"); signal.pause()'""")
    assert step.stdout.readline() == b"early\n"
    step.terminate()
    step.communicate()


def test_a_task_prolog_exports_unsets_and_prints(laptop):
    laptop.write("prolog", "#!/bin/sh\necho export A=$SLURM_PROCID; echo unset B; echo print hi\n")
    assert laptop.text("B=1 srun --task-prolog=prolog sh -c 'echo $A ${B-unset}'") == (
        "hi\n0 unset\n")


@pytest.mark.parametrize("options, status, lines", [
    ("", 3, ["survived"]), ("-K", 143, []), ("--wait=1", 137, []),
])
def test_whether_a_failure_ends_the_others(laptop, options, status, lines):
    rest = "sleep 1000" if options else "until [ -e failed ]; do :; done; echo survived"
    script = f"[ $SLURM_PROCID = 1 ] && touch failed && exit 3; {rest}"
    assert laptop.run(f"srun {options} -n2 sh -c '{script}'", status).lines == lines


def test_cpu_lists(laptop):
    cpu = max(os.sched_getaffinity(0))
    for method in (f"map_cpu:{cpu}", f"mask_cpu:{1 << cpu:#x}"):
        line = laptop.text(f"srun --cpu-bind={method} grep Cpus_allowed_list /proc/self/status")
        assert line.split()[-1] == str(cpu)


@pytest.mark.parametrize("options, seen", [
    ("--gres=gpu:2", ["0,1", "0,1"]),
    ("--gpus-per-task=2", ["0,1", "2,3"]),
    ("--gpus=4 --gpu-bind=map_gpu:3,1", ["3", "1"]),
    ("-G 4 --gpu-bind single:2", ["0", "0"]),
])
def test_gpus(laptop, options, seen):
    laptop.write("nodes.conf", "NodeName=g1 CPUs=4 Gres=gpu:4\n")
    output = laptop.run(f"""ramify up --config nodes.conf --virtual-hosts -- \\
                              srun -l -n2 {options} printenv CUDA_VISIBLE_DEVICES""")
    assert output.lines == [f"{task}: {gpus}" for task, gpus in enumerate(seen)]


@pytest.mark.parametrize("launcher", ["ramify run -H n2:2,n3:2", "mpirun -H n2:2,n3:2",
                                      "srun -w n2,n3 -n4"])
def test_torch_preset(queue_login, launcher):
    queue_login.write("rank.py", """
        import os, socket
        rank, size, local, peers, master, port = (os.environ[name] for name in (
            "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE MASTER_ADDR MASTER_PORT".split()))
        if rank == "0":
            socket.create_server((master, int(port)))
        print(rank, size, local, peers, master, port)
        """)
    lines = queue_login.run(f"{launcher} --preset torch /usr/bin/python3 rank.py").lines
    port = lines[0].split()[-1]
    assert lines == [f"{rank} 4 {rank % 2} 2 n2 {port}" for rank in range(4)]


@pytest.mark.parametrize("options, status, message", [
    ("--ntask-per-node=2", 255, "--ntask-per-node is no option of srun. Did you mean --ntasks-per"),
    ("--container=x", 1, "--container: Use srun's --container-image"),
    ("--container-name=x", 1, "--container-name: no container outlasts its step"),
    ("--cpu-bind=rack", 1, "--cpu-bind: 'rack' is none of"),
    ("--gres=gpu:a:1,gpu:b:c", 1, "--gres: 'gpu:b:c' is not a number of GPUs"),
    ("-n1 true : -l -n1", 1, "-l: the components of a step share it"),
    ("-o /dev/null/out", 1, "-o: cannot write '/dev/null/out'"),
])
def test_refusals_name_the_option(laptop, options, status, message):
    assert laptop.run(f"srun {options} touch ran", status).message.startswith(message)
    assert not (laptop.cwd / "ran").exists()


def test_names_stay_text(laptop):
    laptop.run("srun -J '$(touch ran); %t' -o '%x.%t' true")
    assert os.listdir(laptop.cwd) == ["$(touch ran); %t.0"]


def test_a_task_knows_its_own_id_below_the_rank_wrapper(laptop):
    assert laptop.text("srun --task-epilog=true sh -c 'echo $((SLURM_TASK_PID - $$))'") == "0\n"


def test_cpus_that_a_node_only_claims_cost_the_pinning_and_not_the_step(laptop):
    laptop.write("nodes.conf", "NodeName=big CPUs=4096\n")
    assert "is not pinned" in laptop.run("""ramify up --config nodes.conf --virtual-hosts -- \\
                                              srun --cpu-bind=map_cpu:4000 true""").message


def test_other_resources_pick_whole_nodes(login):
    login.write("nodes.conf", """
        NodeName=n1 CPUs=2 Gres=dcu:2,scratch:1G
        NodeName=n2 CPUs=2 Gres=dcu:z100:4,scratch:no_consume:1T
        """)
    srun = "RAMIFY_CONFIG=nodes.conf srun"
    for gres in ("dcu:4", "dcu:z100", "dcu,scratch:2g"):
        line = f"{srun} --gres={gres} printenv SLURMD_NODENAME SLURM_CPUS_ON_NODE"
        assert login.text(line) == "n2\n2\n"
    assert "0 with dcu:5" in login.run(f"{srun} --gres=dcu:5 true", 1).stderr
