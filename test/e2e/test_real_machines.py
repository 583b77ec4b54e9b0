"""Launches work with the firewalls, login scripts, names and limits of real machines."""

import shutil

import pytest
from harness import assert_hello, sh
from lab.machines import TRANSPORT
from lab.programs import kvs_client, mpi_program

LOGIN = "10.77.0.254"


def launch(ramify, hosts, options="", **more):
    """Runs two MPI ranks on each of the hosts, and returns how each host was started."""
    output = ramify.run(f"-v -H {','.join(hosts)} --ranks-per-node 2 {options}",
                        [mpi_program("hello", "ompi4")], **more)
    assert_hello(output, [2] * len(hosts))
    assert sorted(output.starts) == sorted(hosts)
    return [output.starts[host] for host in hosts]


def links(starts):
    return {start.link for start in starts}


def test_real_openssh_with_a_login_script_that_prints(own_cluster):
    lab = own_cluster.machine
    lab.use_openssh()
    lab.path("/run/lab/home/.bashrc").write_text("seq 2000; echo Quota >&2; printf 'Welcome'\n")
    assert lab.run(["ssh", "n1", "true"]).endswith("Welcome")
    assert launch(own_cluster, ["n1", "n2", "n3"], "--fanout 1") == [
        ("the launcher", TRANSPORT), ("n1", TRANSPORT), ("n2", TRANSPORT),
    ]


def test_ssh_options_come_from_ramify_ssh(own_cluster):
    own_cluster.machine.use_openssh()
    output = own_cluster.run("-H n1,alias --fanout 1", ["hostname"],
                             env={"RAMIFY_SSH": "ssh -o HostName=n7"})
    assert output.lines == ["n7", "n7"]


@pytest.mark.parametrize("action", ["drop", "reject"])
def test_firewall_that_lets_only_ssh_through(own_cluster, action):
    lab = own_cluster.machine
    lab.use_openssh()
    lab.firewall(f"tcp dport != 22 {action}")
    output = own_cluster.run("-v -H n[1-8] --transport tcp --fanout 2 -n 16",
                             [kvs_client("pmix"), "20", "1000"])
    assert "ok ranks=16 bytes_per_round=320000" in output.lines
    assert [start.link for start in output.starts.values()] == ["pipe"] * 8


def test_launcher_starts_the_hosts_that_agents_cannot_reach(own_cluster):
    lab = own_cluster.machine
    lab.use_openssh()
    lab.firewall(f"tcp dport 22 ip saddr != {LOGIN} reject")
    starts = launch(own_cluster, ["n1", "n2", "n3"], "--fanout 1")
    assert {start.parent for start in starts} == {"the launcher"}


def test_space_in_the_install_path(cluster):
    directory = cluster.cwd / "it's my $HOME"
    directory.mkdir()
    cluster.executable = shutil.copy(cluster.executable, directory)
    assert links(launch(cluster, ["n1", "n2"], "--fanout 1")) == {TRANSPORT}


def test_long_tmpdir(anywhere):
    tmpdir = anywhere.cwd / ("t" * 200)
    tmpdir.mkdir()
    output = anywhere.run(f"{anywhere.hosts(2)} -n 4", [mpi_program("hello", "ompi4")],
                          env={"TMPDIR": str(tmpdir)})
    assert_hello(output, [2, 2])
    assert list(tmpdir.iterdir()) == []


def test_low_soft_limit_on_descriptors(anywhere):
    output = anywhere.run(f"{anywhere.hosts(2)} -n 128", [kvs_client("pmi1"), "1", "10"],
                          under=["prlimit", "--nofile=32:"])
    assert "ok ranks=128 bytes_per_round=1280" in output.lines


@pytest.mark.parametrize("hosts_file", [
    pytest.param("127.0.0.1 localhost\n", id="not at all"),
    pytest.param("127.0.0.1 localhost\n127.0.1.1 login n1 n2\n", id="to 127.0.1.1"),
])
def test_own_name_resolves(own_cluster, hosts_file):
    own_cluster.machine.path("/etc/hosts").write_text(hosts_file)
    assert links(launch(own_cluster, ["n1", "n2"], "--fanout 1")) == {TRANSPORT}
    assert_hello(own_cluster.run("-n 2", [mpi_program("hello", "ompi4")]), [2])


def test_same_private_address_on_every_host(own_cluster):
    lab = own_cluster.machine
    for host in ("login", "n1", "n2", "n3"):
        lab.run(sh("ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0"),
                host)
    starts = launch(own_cluster, ["n1", "n2", "n3"], "--fanout 1",
                    env={"OMPI_MCA_btl_tcp_if_include": "eth0"})
    assert links(starts) == {TRANSPORT}


@pytest.mark.parametrize("names", [
    pytest.param(["gpu_1", "gpu_2"], id="underscores"),
    pytest.param(["node.east", "node.west"], id="same first label"),
    pytest.param(["n1", "login.elsewhere"], id="the launcher's first label"),
])
def test_awkward_names(own_cluster, names):
    for host, name in zip(["n1", "n2"], names):
        own_cluster.machine.rename(host, name)
    assert links(launch(own_cluster, names)) == {TRANSPORT}
    assert own_cluster.run(f"-H {','.join(names)}", ["hostname"]).lines == sorted(names)
