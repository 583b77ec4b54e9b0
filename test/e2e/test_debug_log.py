"""The agents' debug log."""

import re
import signal
import stat

import pytest
from harness import WAIT, sh
from lab.programs import mpi_program
from queue_harness import running

LINE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z \[\d+\] (.+)")


def log_of(directory, host):
    path, = directory.glob(f"ramify-*.*-{host}.log")
    return path


def events(directory, host):
    return [LINE.fullmatch(line)[1] for line in log_of(directory, host).read_text().splitlines()]


def assert_in_order(lines, *patterns):
    rest = iter(lines)
    for pattern in patterns:
        assert any(re.fullmatch(pattern, line) for line in rest), (pattern, lines)


def test_each_host_logs_its_part_of_a_step(anywhere):
    output = anywhere.run(f"{anywhere.hosts(2)} -n 2 --fanout 1 --debug-log new/logs",
                          [mpi_program("hello", "ompi4")])
    assert output.stderr == ""
    logs, hosts = anywhere.cwd / "new/logs", [anywhere.host(1), anywhere.host(2)]
    assert [stat.S_IMODE(path.stat().st_mode) for path in logs.iterdir()] == [0o600] * 2
    for rank, host in enumerate(hosts):
        assert_in_order(events(logs, host), f"received the plan: .* ranks {rank} of 2",
                        rf"started rank {rank} as process \d+", f"rank {rank} has connected .*",
                        "entered fence 0 .*", "left fence 0 .*", f"rank {rank} has finalized",
                        f"rank {rank} exited with status 0", "all ranks have ended",
                        "the link to the parent has ended.*", "exiting with status 0")
    assert_in_order(events(logs, hosts[0]), f"launching the agent on {hosts[1]}, .*",
                    f"the agent on {hosts[1]} has joined.*")


def test_it_says_why_a_step_ended(local):
    script = f'[ $RAMIFY_RANK = 1 ] && exit 3; {WAIT}'
    local.run("--virtual-hosts 1 -n 2 --debug-log .", sh(script), status=3)
    assert_in_order(events(local.cwd, "v1"), "rank 1 exited with status 3",
                    "reporting rank 1 to the launcher: exited, status 3",
                    "the launcher ends the step with SIGTERM", "rank 0 was killed by SIGTERM")


def test_it_records_a_signal_to_the_agent(local):
    step = local.start("--virtual-hosts 1 --debug-log .", sh(f"echo; {WAIT}"))
    step.read_lines(1)
    step.processes.named("ramify-agent")[0].signal(signal.SIGHUP)
    step.finish(128 + signal.SIGHUP)
    assert_in_order(events(local.cwd, "v1"), "received SIGHUP", "exiting with status 0")


def test_the_launcher_still_hears_why_an_agent_gave_up(local):
    step = local.start("--virtual-hosts 1 --debug-log .", sh(f"echo; {WAIT}"))
    step.read_lines(1)
    step.processes.named("ramify-keeper")[0].signal(signal.SIGKILL)
    assert "lost the agent on v1" in step.finish(125).message
    assert "the agent lost its keeper" in events(local.cwd, "v1")


@pytest.mark.parametrize("launch", ["ramify run", "srun", "mpirun -n 1"])
def test_the_variable_works_for_every_command(laptop, launch):
    laptop.run(f"RAMIFY_DEBUG_LOG= {launch} true")
    assert not list(laptop.cwd.iterdir())
    laptop.run(f"RAMIFY_DEBUG_LOG=logs {launch} true")
    assert "rank 0 exited with status 0" in events(laptop.cwd / "logs", "*")


def test_a_cluster_names_the_files_by_job_and_step(local):
    with running(local) as queue:
        job = queue.submit("-N 2", "export RAMIFY_DEBUG_LOG=logs; ramify run true; ramify run true")
        queue.do(f"wait {job}")
    assert sorted(path.name for path in (local.cwd / "logs").iterdir()) == [
        f"ramify-{job}.{step}-{host}.log" for step in (0, 1) for host in ("n1", "n2")]


def test_it_receives_what_libraries_print(local):
    output = local.run("--virtual-hosts 1 --bind core --debug-log .", ["true"],
                       env={"HWLOC_COMPONENTS_VERBOSE": "1"})
    assert "discovery component" in log_of(local.cwd, "v1").read_text()
    assert "discovery component" not in output.stderr


def test_it_holds_no_secret_argument_or_value(local):
    namespace, = local.run("--virtual-hosts 1 --debug-log . -x OWN=hunter2",
                           [*sh("echo $PMIX_NAMESPACE; exit 1"), "hunter2"], status=1,
                           env={"TOKEN": "hunter2"}).lines
    refused = local.run("--virtual-hosts 1 --debug-log . --bind core", ["true"], status=125,
                        env={"HWLOC_SYNTHETIC": "hunter2"})
    assert "hunter2" in refused.message
    text = "".join(path.read_text() for path in local.cwd.glob("*.log"))
    assert "host_setup_failed" in text
    assert "hunter2" not in text and namespace not in text


def test_a_log_that_cannot_be_opened_is_reported(anywhere):
    (anywhere.cwd / "file").touch()
    output = anywhere.run(f"{anywhere.hosts(1)} --debug-log file/logs", ["echo", "ran"])
    assert output.lines == ["ran"]
    assert output.message.startswith(f"{anywhere.host(1)}: cannot write the debug log in ")
    assert "file/logs': Not a directory" in output.message


def test_a_log_that_fills_up_is_reported(local):
    output = local.run("--virtual-hosts 1 -n 8 --debug-log .", ["true"],
                       under=["prlimit", "--fsize=400"])
    assert re.match("v1: cannot write the debug log in .*: File too large", output.message)
