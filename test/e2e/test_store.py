"""Dictionaries of any size, over each protocol."""

import pytest
from harness import Step, sh
from lab.cgroups import ParentCgroups
from lab.machines import TRANSPORT, Machine
from lab.processes import lingering
from lab.programs import RAMIFY, kvs_client, pmix_program

CLIENTS = pytest.mark.parametrize("client", ["pmi1", "pmi2", "pmix", "pmix --no-collect"])


def kvs(client, keys, rounds):
    """A rank that puts so many values of 1,000 bytes in each round, and checks other ranks'."""
    protocol, *options = client.split()
    return [kvs_client(protocol), *options, str(keys), "1000", str(rounds)]


@CLIENTS
@pytest.mark.parametrize("transport", ["tcp", "pipe"])
def test_deep_tree(local, client, transport):
    output = local.run(f"--virtual-hosts 7 --fanout 2 -n 10 --transport {transport}",
                       kvs(client, keys=100, rounds=3))
    assert "ok ranks=10 bytes_per_round=1000000" in output.lines


@pytest.mark.alone
@CLIENTS
def test_eleven_megabytes_a_round(cluster, client):
    if client.startswith("pmix"):
        client += " --same-names"  # libpmix's time grows with the square of the distinct names.
    output = cluster.run("-H n[1-8] -n 128", kvs(client, keys=89, rounds=3))
    assert "ok ranks=128 bytes_per_round=11392000" in output.lines


@pytest.mark.alone
@pytest.mark.parametrize("client", ["pmi1", "pmi2"])
def test_hundred_megabytes_are_held_once_a_host_and_never_by_the_launcher(cluster, client):
    with lingering() as linger:
        step = cluster.start("-H n[1-8] -n 128", [*linger, *kvs(client, keys=782, rounds=1)])
        assert step.read_lines(4)[-1] == "ok ranks=128 bytes_per_round=100096000"
        libfabric = 20 if TRANSPORT == "ofi" else 0
        assert step.processes.peak_megabytes("ramify") < 32 + libfabric
        assert step.processes.peak_megabytes("ramify-agent") < 140
    step.finish()


@pytest.mark.parametrize("client", ["pmi1", "pmi2"])
def test_repeated_fences_carry_only_what_changed(cluster, client):
    def received():
        return int(cluster.machine.run(sh("awk '/eth0/ { print $2 }' /proc/net/dev"), "n1"))

    before = received()
    cluster.run("-H n1,n2", kvs(client, keys=500, rounds=10))
    put_by_n2 = 500 * 1000 * 10
    assert put_by_n2 / 2 < received() - before < put_by_n2 * 1.5


@pytest.mark.parametrize("data", ["whole", "stored"])
def test_pmix_gets_wait_for_their_key_and_fences_keep_their_timeout(local, data):
    output = local.run(f"--virtual-hosts 2 --pmix-data {data}", [pmix_program("pmix_waits")])
    assert output.stderr == ""


@pytest.mark.parametrize("data", ["whole", "stored"])
def test_pmix_data_reaches_libpmixs_shared_store(local, data):
    output = local.run(f"--virtual-hosts 2 -n 4 --pmix-data {data}", kvs("pmix", keys=5, rounds=3),
                       env={"PMIX_MCA_gds": "ds21"})
    assert "ok ranks=4 bytes_per_round=20000" in output.lines


def test_an_agent_of_three_hundred_thousand_pmix_ranks_stays_small(tmp_path):
    """The other 6,249 hosts are phantoms, and the test fails if the agent asks any of them."""
    client = [kvs_client("pmix"), "--same-names", "1", "45"]
    with lingering() as linger:
        command = [RAMIFY.with_name("ramify_phantoms"), RAMIFY, "6250", "48", *linger, *client]
        step = Step(Machine(), command, ParentCgroups(), cwd=tmp_path)
        assert step.read_lines(4)[-1] == "ok ranks=300000 bytes_per_round=13500000"
        assert step.processes.peak_megabytes("ramify-agent") < 64
    step.finish()


def test_what_ranks_log_through_pmix_is_their_output(local):
    output = local.run("--virtual-hosts 2 --label", [pmix_program("pmix_log")])
    assert sorted(output.lines) == ["0: news of 0", "1: news of 1"]
    assert sorted(output.stderr.splitlines()) == ["0: complaint of 0", "1: complaint of 1"]
