"""What Ramify adds to MPI's rules for spawns: slots, labels, endings and limits.

The rules themselves are the conformance suite's.
"""

import os
from signal import SIGKILL, SIGTERM
from textwrap import dedent

import pytest
from lab.programs import mpi4py_python
from pmi_wire import Conversation, Pmi1
from queue_harness import finish, running, until_opened

PRELUDE = """
import os, signal, sys
from mpi4py import MPI
parent = MPI.Comm.Get_parent()
def say(*words): os.write(1, f"{' '.join(map(str, words))}\\n".encode())
def spawn(ranks, **hints):
    info = MPI.Info.Create()
    for key, value in hints.items(): info.Set(key, value)
    return MPI.COMM_WORLD.Spawn(sys.executable, [__file__], ranks, info)
"""
SAY_WHERE = "say('child', MPI.COMM_WORLD.rank, MPI.Get_processor_name()); parent.Disconnect()"


def family(directory, parent, child):
    """A program whose first world runs `parent`, and whose spawned worlds run `child`."""
    script = directory / "family.py"
    script.write_text(f"{PRELUDE}\nexec({dedent(child)!r} if parent else {dedent(parent)!r})\n")
    return [mpi4py_python(), script]


def test_children_take_the_free_slots_and_are_labelled_after_their_parents(cluster):
    program = family(cluster.cwd, "spawn(3).Disconnect()", SAY_WHERE)
    output = cluster.run("-H n1:1,n2:2,n3:2 -n 2 --label", program)
    assert output.lines == ["2: child 0 n2", "3: child 1 n3", "4: child 2 n3"]


def test_children_on_another_host_share_memory_there(cluster):
    program = family(cluster.cwd, "spawn(2).Disconnect()",
                     "MPI.Win.Allocate_shared(8, comm=MPI.COMM_WORLD).Free(); parent.Disconnect()")
    assert cluster.run("-H n1:1,n2:2 -n 1", program).stderr == ""


def test_localhost_is_the_parents_host(cluster):
    program = family(cluster.cwd, "spawn(1, host='localhost').Disconnect()", SAY_WHERE)
    assert cluster.run("-H n2,n1 -n 1", program).lines == ["child 0 n2"]


def test_this_machines_universe_is_its_cpus(local):
    assert local.run("-n 1", ["printenv", "OMPI_UNIVERSE_SIZE"]).lines == [
        str(len(os.sched_getaffinity(0)))]


def test_a_spawn_beyond_the_slots_fails_and_says_why(cluster):
    program = family(cluster.cwd, """
        try: spawn(2)
        except MPI.Exception: say('refused')
        """, SAY_WHERE)
    output = cluster.run("-H n1:1,n2:1 -n 1", program)
    assert output.lines == ["refused"]
    assert output.message.startswith(
        "rank 0 on n1 was refused the PMIx request 'spawn': 2 ranks to spawn, but 1 slot free")


def test_a_childs_crash_ends_the_step_and_names_it(site):
    program = family(site.cwd, "spawn(2).Barrier(); signal.pause()", """
        parent.Barrier(); MPI.COMM_WORLD.Barrier()
        if MPI.COMM_WORLD.rank == 1: os.kill(os.getpid(), signal.SIGKILL)
        signal.pause()
        """)
    output = site.run(f"{site.hosts(3)} -n 1", program, status=137)
    assert output.message.startswith(f"rank 2 on {site.host(3)} (rank 1 of spawn 1) ")


@pytest.mark.parametrize("signal, status", [(SIGTERM, 143), (SIGKILL, -SIGKILL)])
def test_children_end_with_the_launcher(cluster, signal, status):
    program = family(cluster.cwd, "spawn(2); signal.pause()", """
        os.system('setsid sleep 1000 &'); say('up'); signal.pause()
        """)
    step = cluster.start("-H n1,n2,n3 -n 1", program)
    step.read_lines(2)
    step.launcher.signal(signal)
    step.finish(status)


@pytest.mark.parametrize("line", [
    "srun -n1", "mpirun -n 1", "ramify run -n 1",
])
def test_children_take_a_jobs_other_slots(queue_login, line):
    python, script = family(queue_login.cwd, "spawn(1).Disconnect()", SAY_WHERE)
    output = queue_login.run(f"salloc -Q -w n1,n2 -n2 {line} {python} {script}")
    assert output.lines == ["child 0 n2"]


# PMI-1 costs no MPI_Init, so it can spawn often.
QUICK_CHILD = """#!/bin/sh
for request in 'cmd=init pmi_version=1 pmi_subversion=1' cmd=finalize; do
    echo "$request" >&"$PMI_FD"
    read -r reply <&"$PMI_FD"
done
"""


def ask_to_spawn(rank, program):
    return rank.ask(f"mcmd=spawn\nnprocs=1\nexecname={program}\ntotspawns=1\nspawnssofar=1\nendcmd")


def test_one_free_slot_serves_spawn_after_spawn(local):
    child = local.cwd / "child"
    child.write_text(QUICK_CHILD)
    child.chmod(0o755)
    job = Conversation(local, "-H localhost:2", [Pmi1])
    assert [ask_to_spawn(job.ranks[0], child)["rc"] for _ in range(12)] == ["0"] * 12
    job.finalize()


def test_a_spawn_leaves_another_steps_cpus_alone(local):
    spawn = "'mcmd=spawn\nnprocs=1\nexecname=./child\ntotspawns=1\nspawnssofar=1\nendcmd'"
    (local.cwd / "parent").write_text(QUICK_CHILD.replace("cmd=finalize", f"{spawn} cmd=finalize"))
    (local.cwd / "child").write_text(QUICK_CHILD + "touch spawned\n")
    (local.cwd / "child").chmod(0o755)
    with running(local) as queue:
        job = queue.occupy("-N 1 -n 2")
        other = queue.start(f"run --job {job} -n 1 sh -c", "touch other; " + until_opened("done"))
        queue.await_file("other")
        refused = queue.do(f"run --job {job} -n 1 sh parent")
        assert "Other steps of the job hold some of its CPUs" in refused.stderr
        assert not (local.cwd / "spawned").exists()
        queue.open("done")
        finish(other)
        assert queue.do(f"run --job {job} -n 1 sh parent").stderr == ""
        assert (local.cwd / "spawned").exists()


@pytest.mark.parametrize("program, status, complaint", [
    ("absent", 127, "'absent'"),
    ("true", 1, "rank 1 on v2 (rank 0 of spawn 1)"),
])
def test_a_child_that_never_joins_does_not_leave_its_parent_waiting(local, program, status,
                                                                    complaint):
    job = Conversation(local, "--virtual-hosts 2", [Pmi1])
    job.ranks[0].send(f"mcmd=spawn\nnprocs=1\nexecname={program}\n"
                      "totspawns=1\nspawnssofar=1\npreput_num=1\n"
                      "preput_key_0=PARENT_ROOT_PORT_NAME\npreput_val_0=port\nendcmd")
    assert complaint in job.wait_for_failure(status).message
