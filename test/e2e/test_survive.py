"""--survive: ranks that die, and hosts that are lost."""

import os
import signal

import pytest

from harness import python, sh
from lab.processes import Process
from lab.programs import LIBPMIX_RELEASES, libpmix, pmix_survivor, ulfm_program

PMI_CLIENT = """
    import os, signal, socket, sys
    rank, size = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
    pmi = socket.socket(fileno=int(os.environ["PMI_FD"])).makefile("rw", 1)
    def ask(request):
        print("cmd=" + request, file=pmi, flush=True)
        return dict(word.partition("=")[::2] for word in pmi.readline().split())
    ask("init pmi_version=1 pmi_subversion=1")
    name = ask("get_my_kvsname")["kvsname"]
    def get(key):
        return ask(f"get kvsname={name} key={key}").get("value")
"""


def agent_of(step, host):
    """The agent whose rank has this RAMIFY_HOST."""
    for process in step.processes:
        try:
            with open(f"/proc/{process.pid}/environ", "rb") as file:
                if f"RAMIFY_HOST={host}".encode() not in file.read().split(b"\0"):
                    continue
            with open(f"/proc/{process.pid}/stat") as file:
                return Process(int(file.read().rpartition(")")[2].split()[1]), "ramify-agent")
        except OSError:
            continue
    raise LookupError(host)


@pytest.mark.parametrize("script, status, messages", [
    ("kill -9 $$", 0, ["rank 1 on v1 was killed by SIGKILL. The other ranks run on"]),
    ("exit 137", 0, ["rank 1 on v1 exited with status 137. The other ranks run on"]),
    ("exit 3", 3, ["rank 1 on v1 exited with status 3. The other ranks run on",
                   "the step has ended, and takes the status 3 from the worst failure"]),
])
def test_a_rank_dies(local, script, status, messages):
    step = local.start("--survive --virtual-hosts 2 -n 4 --input all",
                       sh(f"[ $RAMIFY_RANK = 1 ] && {script}; read line; echo $RAMIFY_RANK"))
    first = step.read_message()
    output = step.finish(status, input=b"\n")
    assert [first, *output.messages] == messages
    assert output.lines == ["0", "2", "3"]


def test_deaths_that_are_alike_make_one_message(local):
    step = local.start("--survive --virtual-hosts 4 -n 200",
                       sh("echo; [ $RAMIFY_RANK = 0 ] && exec cat; exec sleep 1000"))
    step.read_lines(200)
    while len(sleepers := step.processes.named("sleep")) < 199:
        pass
    for process in sleepers:
        process.signal(signal.SIGKILL)
    assert step.finish().message == (
        "each of ranks 1-199 on v[1-4] was killed by SIGKILL. The other ranks run on")


def test_no_rank_survives(local):
    output = local.run("--survive -n 2", sh("kill -SEGV $$"), 139)
    assert output.messages[-1] == "no rank has survived"


def test_a_program_that_cannot_start_ends_the_step(local):
    output = local.run("--survive -n 1", ["sleep", "1000", ":", "-n", "1", "./absent"], 127)
    assert "cannot start './absent'" in output.message


@pytest.mark.parametrize("release", LIBPMIX_RELEASES)
@pytest.mark.parametrize("moment", ["before_init", "after_init", "in_fence"])
@pytest.mark.parametrize("hosts", [1, 2, 4])
def test_pmix_goes_on(local, release, moment, hosts):
    output = local.run(f"--survive --virtual-hosts {hosts} -n 4 --fanout 2",
                       [pmix_survivor(), moment], env={"RAMIFY_LIBPMIX": str(libpmix(release))})
    assert [line.split()[1] for line in output.lines] == ["0", "2", "3"], output.stderr
    assert output.message.startswith("rank 1 on ")


@pytest.mark.parametrize("hosts", [1, 2, 4])
@pytest.mark.parametrize("death", ["os.kill(os.getpid(), 9)", "ask('finalize'), sys.exit()"])
def test_pmi_goes_on(local, hosts, death):
    output = local.run(f"--survive --virtual-hosts {hosts} -n 4", python(PMI_CLIENT + f"""
    if rank == 1: {death}
    ask(f"put kvsname={{name}} key=k{{rank}} value={{rank}}")
    for _ in range(2): ask("barrier_in")
    print(get("k0"), get("k2"), get("k3"), get("PMI_dead_processes"))
    ask("finalize")
    """))
    assert output.lines == ["0 2 3 1"] * 3
    assert output.message.startswith("rank 1 on ")


def test_hydras_protocol_signals_only_those_that_catch_it(laptop):
    laptop.write("rank.py", PMI_CLIENT + """
    signal.signal(signal.SIGUSR1, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    before = get("PMI_dead_processes")
    ask("barrier_in")
    if rank == 2: os._exit(0)
    signal.sigwait([signal.SIGUSR1])
    print(repr(before), get("PMI_dead_processes"))
    ask("finalize")
    """)
    output = laptop.run("mpiexec -disable-auto-cleanup -n 3 sh -c 'python3 rank.py; true'")
    assert output.lines == ["'' 2"] * 2


def test_ulfm_shrinks_after_a_rank_dies(login):
    output = login.run(f"mpirun --with-ft ulfm -H n1:2,n2:2 {ulfm_program()} kill")
    assert output.lines == ["0 of 3", "1 of 3", "2 of 3"]


def test_ulfm_outlives_two_deaths_and_spawns_a_replacement(cluster):
    output = cluster.run("--survive -H n1:2,n2:2,n3:1", [ulfm_program(), "replace"])
    assert output.lines == [f"{rank} of 4" for rank in range(4)]


def test_ulfm_outlives_a_host_with_a_subtree(own_cluster):
    step = own_cluster.start("--survive --cgroup none --fanout 2 --link-timeout 3s -H n2,n3,n1,n4",
                             [ulfm_program(), "wait"])
    step.read_lines(4)
    own_cluster.machine.crash("n1")
    output = step.wait()
    assert output.lines == ["0 of 3", "1 of 3", "2 of 3"]
    assert output.message.startswith("lost the agent on n1: ")
    assert output.message.endswith("The step goes on without rank 2 on n1")


@pytest.mark.parametrize("transport", ["tcp", "pipe"])
@pytest.mark.parametrize("victims", [[1], [2], [1, 2], [2, 4]])
def test_output_and_fences_in_flight_are_neither_lost_nor_repeated(anywhere, transport, victims):
    step = anywhere.start(f"--survive --fanout 1 --transport {transport} {anywhere.hosts(5)}",
                          python(PMI_CLIENT + """
    for round in range(60):
        ask(f"put kvsname={name} key=k{rank} value={round}")
        ask("barrier_in")
        assert all(get(f"k{other}") == str(round) for other in (2, 4))
        ask("barrier_in")
        for line in range(100):
            print(rank, round * 100 + line, "x" * 400, flush=True)
    ask("finalize")
    """))
    lines = step.read_lines(200)  # The rest cannot fit in the buffers on its way.
    for agent in [agent_of(step, anywhere.host(victim)) for victim in victims]:
        agent.signal(signal.SIGKILL)
    lines += step.finish().stdout.decode().splitlines()
    for rank in range(5):
        numbers = [int(line.split()[1]) for line in lines if line.startswith(f"{rank} ")
                   and line.endswith("x" * 400)]
        assert numbers == list(range(len(numbers) if rank + 1 in victims else 6000))


def test_input_and_signals_reach_adopted_hosts(anywhere):
    step = anywhere.start(f"--survive --fanout 1 --input all {anywhere.hosts(3)}",
                          sh("echo; read line; echo $line; exec sleep 1000"))
    step.read_lines(3)
    agent_of(step, anywhere.host(1)).signal(signal.SIGKILL)
    step.tell("word")
    assert step.read_lines(2) == ["word"] * 2
    step.launcher.signal(signal.SIGTERM)
    step.finish(128 + signal.SIGTERM)


def test_a_host_that_was_given_up_ends_its_ranks_and_stays_out(own_cluster):
    lab = own_cluster.machine
    step = own_cluster.start("--survive --fanout 1 --link-timeout 2s --input all -H n[1-3]",
                             sh("echo; read line; echo $RAMIFY_HOST"))
    step.read_lines(3)
    given_up = lab.processes_on("n2")
    lab.unplug("n2")
    assert step.read_message().startswith("lost the agent on n2: it has been silent")
    lab.plug_in("n2")
    assert all(process.ends_within(20) for process in given_up)
    output = step.finish(input=b"\n")
    assert (output.lines, output.messages) == (["n1", "n3"], [])


def test_a_stopped_agent_is_given_up_but_not_its_children(local):
    step = local.start("--survive --fanout 1 --link-timeout 2s --input all --virtual-hosts 3",
                       sh("echo; read line; echo $RAMIFY_HOST"))
    step.read_lines(3)
    agent_of(step, "v1").signal(signal.SIGSTOP)
    assert step.read_message().startswith("lost the agent on v1")
    assert step.finish(input=b"\n").lines == ["v2", "v3"]


@pytest.mark.slow
def test_an_agent_that_is_told_to_end_takes_only_its_own_ranks_along(local):
    step = local.start("--survive --fanout 1 --input all --virtual-hosts 2",
                       sh("trap '' TERM; echo; read line; echo $RAMIFY_HOST"))
    step.read_lines(2)
    agent_of(step, "v1").signal(signal.SIGTERM)
    assert "the agent got SIGTERM" in step.read_message()
    assert step.finish(input=b"\n").lines == ["v2"]


def test_a_host_that_cannot_be_started_costs_only_its_own_ranks(cluster):
    output = cluster.run("--survive --fanout 1 -H n1,absent,n2", sh("echo $RAMIFY_HOST"))
    assert output.lines == ["n1", "n2"]
    assert output.message.startswith("cannot start an agent on absent")


def test_all_agents_end_with_a_killed_launcher(anywhere):
    step = anywhere.start(f"--survive --fanout 1 {anywhere.hosts(3)}", sh("echo; exec sleep 1000"))
    step.read_lines(3)
    launcher = step.launcher
    os.kill(launcher.pid, signal.SIGKILL)
    assert all(process.ends_within(10) for process in step.processes)
