"""--restarts: new attempts, spares, and the preset for PyTorch."""

import json
import signal
from pathlib import Path

import pytest

from harness import WAIT, assert_hello, python, sh
from lab.programs import RAMIFY, mpi_program, peer

WHERE = "echo $RAMIFY_RESTART $RAMIFY_RANK/$RAMIFY_SIZE $RAMIFY_HOST"


def test_a_restart_is_wired_up_afresh(anywhere):
    output = anywhere.run(f"--restarts 2 {anywhere.hosts(2)} -n 4 --oversubscribe", [
        *sh('[ $RAMIFY_RESTART$RAMIFY_RANK = 03 ] && exit 9; exec "$0"'),
        mpi_program("hello", "ompi4")])
    assert_hello(output, [2, 2])
    assert output.messages == [f"rank 3 on {anywhere.host(2)} exited with status 9",
                               "the step starts again (restart 1 of 2)"]


def test_each_attempt_has_its_own_namespace_and_the_last_gives_the_status(local):
    output = local.run("--restarts 2", sh(
        "echo $RAMIFY_RESTART $RAMIFY_JOB $PMI_JOBID $PMIX_NAMESPACE; exit 1$RAMIFY_RESTART"), 12)
    attempts, jobs, ids, namespaces = map(set, zip(*map(str.split, output.lines)))
    assert (attempts, len(jobs), len(ids), len(namespaces)) == ({"0", "1", "2"}, 1, 3, 3)


def test_the_last_attempts_processes_are_gone(anywhere):
    anywhere.run(f"--restarts 1 --grace 0.2s {anywhere.hosts(2)}", sh("""
        exec 9>lock.$RAMIFY_RANK; flock --nonblock 9 || exit 1
        [ $RAMIFY_RESTART = 1 ] && exit
        trap '' TERM; setsid sleep 1000 >/dev/null 2>&1 &
        touch ready.$RAMIFY_RANK
        [ $RAMIFY_RANK = 0 ] && wait
        until [ -e ready.0 ]; do sleep 0.01; done; exit 2"""))


def test_a_restart_needs_no_login(cluster):
    ssh = cluster.cwd / "counting-ssh"
    ssh.write_text(f'#!/bin/sh\necho >>{cluster.cwd}/logins\nexec ssh "$@"\n')
    ssh.chmod(0o755)
    cluster.run("--restarts 3 --fanout 2 -H n[1-5]", sh("[ $RAMIFY_RESTART = 3 ]"),
                env={"RAMIFY_SSH": str(ssh)})
    assert (cluster.cwd / "logins").read_text() == "\n" * 5


def test_over_pipes_each_attempt_logs_in(cluster):
    cluster.run("--restarts 1 --transport pipe --fanout 1 -H n1,n2", sh("[ $RAMIFY_RESTART = 1 ]"))


@pytest.mark.parametrize("options, script, status", [
    ("--no-restart-on 2,64", "exit 64", 64),
    ("--timeout 0.5s", WAIT, 124),
])
def test_what_is_never_restarted(local, options, script, status):
    assert local.run(f"--restarts 5 {options}", sh(f"echo; {script}"), status).lines == [""]


def test_any_ranks_status_can_be_final(local):
    output = local.run("--restarts 5 --no-restart-on 3 -n 2", sh("""
        [ $RAMIFY_RANK = 1 ] && until [ -e ready ]; do sleep 0.01; done && exit 1
        trap 'exit 3' TERM; touch ready; while :; do sleep 0.01; done"""), 1)
    assert output.message.startswith("rank 1 on ")


@pytest.mark.parametrize("launcher", ["srun -O", "mpiexec -genv A b"])
def test_a_failed_task_ends_the_attempt_under_other_launchers_too(laptop, launcher):
    laptop.run(f"{launcher} --restarts 1 -n 2 sh -c "
               f"'case $RAMIFY_RESTART$RAMIFY_RANK in 00) exit 1;; 01) {WAIT}; esac'")


def test_output_follows_on(laptop):
    fail_once = "sh -c 'printf %s $RAMIFY_RESTART; [ $RAMIFY_RESTART = 1 ]'"
    assert laptop.text(f"ramify run --restarts 1 {fail_once}") == "0\n1"
    assert laptop.text(f"srun --restarts 1 -o out.%t {fail_once}; cat out.0") == "01"


@pytest.mark.parametrize("cancel", ["scancel", "scancel -s TERM"])
def test_a_cancel_is_final(queue_login, cancel):
    output = queue_login.run(f"srun --restarts 3 -N 2 sh -c 'echo $RAMIFY_RESTART; "
                             f"[ $RAMIFY_RANK = 0 ] && {cancel} $SLURM_JOB_ID; {WAIT}'", 143)
    assert set(output.lines) == {"0"}


def test_the_jobs_log_shows_every_restart(queue_login):
    job = queue_login.text("srun --restarts 2 sh -c '[ $RAMIFY_RESTART = 2 ] && echo $RAMIFY_JOB'")
    assert queue_login.text(f"ramify log {job}").count("exited with status 1") == 2


def test_an_interrupt_is_final_even_after_a_failure(local):
    step = local.start("--restarts 5 --grace 100s -n 2 --input all", sh("""
        trap 'echo ending' TERM; trap 'exit 0' INT; echo ready; read line
        [ $RAMIFY_RANK = 0 ] && exit 3; while :; do sleep 0.01; done"""))
    step.read_lines(2)
    step.tell("")
    assert step.read_lines(1) == ["ending"]
    step.launcher.signal(signal.SIGINT)
    assert step.finish(3).message.startswith("rank 0 on ")


def test_each_attempt_reads_the_whole_input(local):
    output = local.run("--restarts 2", sh("wc -c; [ $RAMIFY_RESTART = 2 ]"), input=b"x" * 3_000_000)
    assert output.lines == ["3000000"] * 3


def test_input_that_cannot_be_repeated_forbids_a_restart(local):
    output = local.run("--restarts 2", sh("cat >/dev/null; false"), 1, input=b"x" * (65 << 20))
    assert output.messages[-1].startswith("the step cannot restart: it has read over 64")


def test_a_spare_replaces_the_host_that_is_twice_the_culprit(anywhere):
    bad, spare = anywhere.host(1), anywhere.host(3)
    output = anywhere.run(f"--restarts 3 --spares 1 {anywhere.hosts(3)}", sh(
        f"[ $RAMIFY_HOST = {bad} ] && exit 1; [ $RAMIFY_RESTART = 2 ] || {WAIT}; {WHERE}"))
    assert output.lines == [f"2 0/2 {spare}", f"2 1/2 {anywhere.host(2)}"]
    assert output.messages[-1] == (f"the step starts again (restart 2 of 3). {spare} takes the "
                                   f"place of {bad}, which has been the culprit twice")


@pytest.mark.parametrize("options, status, lines", [
    ("-H n[1-4] --spares 1", 0, ["1 0/3 n4", "1 1/3 n2", "1 2/3 n3"]),
    ("-H n[1-3] -N 2-3", 0, ["1 0/2 n2", "1 1/2 n3"]),
    ("-H n[1-3]", 125, []),
])
def test_a_host_is_lost(own_cluster, options, status, lines):
    with open("/dev/zero") as endless:  # What the lost host would have got must not be read.
        step = own_cluster.start(
            f"--restarts 1 --cgroup none --fanout 1 --link-timeout 2s {options}",
            sh(f"[ $RAMIFY_RESTART = 0 ] && echo && {WAIT}; {WHERE}"), stdin=endless)
    step.read_lines(3)
    own_cluster.machine.crash("n1")
    output = step.wait(status)
    assert output.lines == lines
    assert output.messages[0].startswith("lost the agent on n1")
    assert len(output.messages) == 2
    assert all(process.ends_within(5) for process in step.processes)


def test_a_spare_replaces_a_host_that_is_down_from_the_start(cluster):
    output = cluster.run("--restarts 1 --spares 2 -H n1,absent,gone,n2", sh(WHERE))
    assert output.lines == ["0 0/2 n1", "0 1/2 n2"]
    assert output.messages[-1].endswith("n2 takes the place of absent, which is lost")


def test_without_a_spare_such_a_step_does_not_start(cluster):
    output = cluster.run("--restarts 1 -H n1,absent", sh(WHERE), 125)
    assert output.messages[0].startswith("cannot start an agent on absent")
    assert output.lines == []


def test_events_and_timeline_show_every_attempt(local):
    local.run("--restarts 2 --events log --virtual-hosts 2",
              sh("[ $RAMIFY_RESTART$RAMIFY_RANK != 01 -a $RAMIFY_RESTART$RAMIFY_RANK != 10 ]"))
    events = [json.loads(line) for line in (local.cwd / "log").read_text().splitlines()]
    outline = [(event["event"], event.get("attempt", event.get("status"))) for event in events
               if event["event"] in ("step_started", "attempt_started", "failure", "step_ended")]
    assert outline == [("step_started", None), ("attempt_started", 0), ("failure", 1),
                       ("attempt_started", 1), ("failure", 1), ("attempt_started", 2),
                       ("step_ended", 0)]
    timeline = local.run("", [RAMIFY, "timeline", "log"]).stdout.decode()
    attempts = [line for line in timeline.splitlines() if line.startswith("Attempt ")]
    assert [line.endswith("Cause: exited.") for line in attempts] == [True, True, False]
    assert "Cause" not in timeline.splitlines()[1]


def test_torchs_port_is_held_for_rank_0(anywhere):
    output = anywhere.run(f"--preset torch --restarts 1 {anywhere.hosts(2)}", python("""
        import errno, os, socket
        names = "RANK GROUP_WORLD_SIZE TORCHELASTIC_RESTART_COUNT TORCHELASTIC_MAX_RESTARTS"
        port = int(os.environ["MASTER_PORT"])
        if os.environ["RANK"] == "0":
            try:
                socket.socket().bind(("", port))
            except OSError as error:
                assert error.errno == errno.EADDRINUSE
            else:
                raise AssertionError("anybody could take the port")
            socket.create_server(("", port)).close()
            if os.environ["RAMIFY_RESTART"] == "0":
                raise SystemExit(1)
        if os.environ["RAMIFY_RESTART"] == "1":
            print(*(os.environ[name] for name in names.split()), port)
    """))
    port = output.lines[0].split()[-1]
    assert output.lines == [f"0 2 1 1 {port}", f"1 2 1 1 {port}"]
    assert "anybody" not in output.stderr


def weights_in(output):
    return [line for line in output.lines if line.startswith("weights ")]


@pytest.mark.more_workflows
def test_training_ends_with_the_same_weights_after_a_lost_host_and_a_hang(own_cluster):
    torch = peer("torch") / "bin"
    program = [torch / "python", Path(__file__).parent / "workflows/ddp_training.py"]
    options = "--cgroup none --preset torch -x GLOO_SOCKET_IFNAME=eth0 -x OMP_NUM_THREADS=1"
    undisturbed = weights_in(own_cluster.run(f"{options} -H n[1-3]", program))
    assert len(undisturbed) == 3 and len(set(undisturbed)) == 1
    (own_cluster.cwd / "checkpoint").unlink()

    step = own_cluster.start(
        f"{options} --restarts 3 --spares 1 --hang-timeout 8s --link-timeout 3s -H n[1-4]",
        [*program, "disturbed"])
    while step.read_lines(1) != ["step 10"]:
        pass
    own_cluster.machine.crash("n1")
    output = step.wait()
    assert weights_in(output) == undisturbed
    assert "n4 takes the place of n1, which is lost" in output.stderr
    assert any("rank 2 on n3" in message and "__getitem__" in message
               for message in output.messages), output.stderr
    assert output.messages[-1] == "the step starts again (restart 2 of 3)"
