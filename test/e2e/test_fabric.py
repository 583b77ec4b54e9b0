"""Links over libfabric's tcp provider. With RAMIFY_TRANSPORT=ofi all other tests use them too."""

import shutil
import signal
from pathlib import Path

import pytest
from harness import WAIT, assert_hello, sh
from lab.processes import wait_until
from lab.programs import kvs_client, mpi_program

OFI = "--transport ofi"
TCP_PROVIDER = {"FI_PROVIDER": "tcp"}


def test_hello_through_two_levels(cluster):
    output = cluster.run(f"-v {OFI} -H n1:2,n2 --fanout 1", [mpi_program("hello", "ompi4")],
                         env=TCP_PROVIDER)
    assert_hello(output, [2, 1])
    assert output.starts == {"n1": ("the launcher", "ofi"), "n2": ("n1", "ofi")}


def test_more_than_any_window_passes_both_ways(local):
    output = local.run(f"{OFI} --virtual-hosts 2 --fanout 1", [kvs_client("pmi1"), "3000", "1000"])
    assert "ok ranks=2 bytes_per_round=6000000" in output.lines


def test_only_a_step_that_asks_loads_libfabric(local):
    def loads(options):
        agents_maps = sh("cat /proc/$PPID/maps")
        return b"libfabric" in local.run(f"--virtual-hosts 1 {options}", agents_maps).stdout

    assert loads(OFI) and not loads("--transport tcp")


def test_the_chosen_libfabric_is_loaded_on_every_host(cluster):
    copy = shutil.copy(next(Path("/usr/lib").glob("*/libfabric.so.1")), cluster.cwd / "fabric.so")
    output = cluster.run(f"{OFI} -H n1,n2", sh(f"grep -q {copy} /proc/$PPID/maps && hostname"),
                         env={**TCP_PROVIDER, "RAMIFY_LIBFABRIC": str(copy)})
    assert sorted(output.lines) == ["n1", "n2"]
    output = cluster.run(OFI, ["true"], status=125, env={"RAMIFY_LIBFABRIC": "/absent.so"})
    assert "cannot load /absent.so" in output.message


def test_idle_links_sleep(local):
    step = local.start(f"{OFI} --virtual-hosts 1 --link-timeout 0", sh(f"echo; {WAIT}"))
    step.read_lines(1)
    for process in [step.launcher, *step.processes.named("ramify-agent")]:
        wait_until(lambda: "poll" in Path(f"/proc/{process.pid}/wchan").read_text())
    step.launcher.signal(signal.SIGTERM)
    step.finish(128 + signal.SIGTERM)


@pytest.mark.parametrize("env", [{"FI_PROVIDER": "absent"}, {"FI_PROVIDER": "udp"}])
def test_no_provider_fits(local, env):
    message = local.run(f"{OFI} --virtual-hosts 2", ["true"], status=125, env=env).message
    assert f"no provider of connected endpoints with FI_PROVIDER='{env['FI_PROVIDER']}'" in message


def test_a_host_that_the_fabric_cannot_reach_is_named(own_cluster):
    own_cluster.machine.firewall("meta l4proto tcp reject with tcp reset")
    message = own_cluster.run(f"{OFI} -H n1", ["true"], status=125).message
    assert message.startswith("cannot start an agent on n1: libfabric could not connect to 10.")
    assert "Connection refused" in message


@pytest.mark.parametrize("firewall, stop", [(False, signal.SIGSTOP), (True, signal.SIGTSTP)])
def test_a_stopped_launcher_keeps_its_step(own_cluster, firewall, stop):
    step = own_cluster.start(f"{OFI} -H n1 --link-timeout 1s", sh("echo; read go; echo done"))
    step.read_lines(1)
    if firewall:
        own_cluster.machine.firewall("drop")
    agent, = step.processes.named("ramify-agent")
    step.launcher.signal(stop)
    assert not agent.ends_within(2)
    for process in [step.launcher, *step.processes.named("nsenter")]:  # It stops with its child.
        process.signal(signal.SIGCONT)
    assert step.finish(input=b"go\n").lines == ["done"]


def test_a_lost_agent_is_named(cluster):
    output = cluster.run(f"{OFI} -H n1", sh(f"kill -KILL $PPID; {WAIT}"), status=125)
    assert output.message.startswith("lost the agent on n1")


def test_a_variable_chooses_for_the_compatible_commands(laptop):
    assert laptop.run("RAMIFY_TRANSPORT=carrier srun true", 1).message == (
        "RAMIFY_TRANSPORT: 'carrier' is not one of: ofi, pipe, tcp")
