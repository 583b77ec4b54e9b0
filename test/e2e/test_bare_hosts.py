"""Ramify brings itself to hosts that lack it."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import assert_hello
from lab.machines import Lab, open_lab
from lab.processes import wait_until
from lab.programs import RAMIFY, exchange_client, mpi_program
from lab.users import User
from queue_harness import finish
from shell_harness import COMPAT, Shell

LOCAL = "/run/lab/local"  # Each host has its own.
CACHE = f"{LOCAL}/cache"
RUN = "ramify run -D /"
ALL = ["n1", "n2", "n3"]


@dataclass
class BareHosts:
    """Three hosts that do not see the login host's installation in `prefix`."""

    lab: Lab
    prefix: Path
    shell: Shell

    def install(self, host, version=None):
        """Gives a host an installation at the same path, perhaps of another version."""
        prefix = self.lab.path(str(self.prefix), host)
        code = RAMIFY.read_bytes()
        if version:
            own = self.lab.run([RAMIFY, "--version"]).split()[1]
            code = code.replace(f"{own}\0".encode(), f"{version}\0".encode())
        (prefix / "bin").mkdir(exist_ok=True)
        (prefix / "bin/new").write_bytes(code)
        (prefix / "bin/new").chmod(0o755)
        (prefix / "bin/new").replace(prefix / "bin/ramify")
        for folder in ["compat", "lib/ramify"]:
            if not (prefix / folder).exists():
                shutil.copytree(COMPAT.parent / folder, prefix / folder, symlinks=True)

    def cached(self, host):
        """All that a host's cache holds, be it an entry or not."""
        cache = self.lab.path(CACHE, host)
        return [path for path in [*cache.glob("*"), *cache.glob("entries/*")]
                if path.name != "entries"]

    def remount(self, host, options):
        self.lab.run(["mount", "-o", f"remount,{options}", LOCAL], host)

    def use_ssh(self, script):
        self.shell.write("rsh", f"#!/bin/bash\n{script}\n")
        self.shell.variables = {**self.shell.variables, "RAMIFY_SSH": str(self.shell.cwd / "rsh")}

    def refusal(self, variables=""):
        """Why a launch on n1 fails, which must leave nothing in the cache."""
        message = self.shell.run(f"{variables} {RUN} -H n1 true", 125).message
        assert self.cached("n1") == []
        return message


@pytest.fixture
def hosts():
    with open_lab(3) as lab, User.ordinary().directory() as cwd:
        prefix = cwd / "it's here!"
        prefix.mkdir()
        lab.path(LOCAL).mkdir()
        for host in ALL:
            for folder in [prefix, LOCAL]:
                lab.run(["mount", "-t", "tmpfs", "tmpfs", folder], host)
        path = f"{prefix}/compat:{prefix}/bin:{lab.environment['PATH']}"
        shell = Shell(lab, cwd, {"PATH": path, "RAMIFY_CACHE": CACHE})
        bare = BareHosts(lab, prefix, shell)
        bare.install("login")
        yield bare


@pytest.mark.parametrize("options", ["", "--transport pipe", "--survive", "--restarts 1"])
def test_agents_pass_ramify_down_the_tree(hosts, options):
    output = hosts.shell.run(f"{RUN} -v -H n[1-3] --fanout 1 {options} hostname")
    assert output.lines == ALL
    assert output.starts["n3"].parent == "n2"
    assert len({entry.name for host in ALL for entry in hosts.cached(host)}) == 1
    assert hosts.lab.path(CACHE, "n3").stat().st_mode & 0o777 == 0o700


def test_the_next_launch_sends_nothing(hosts):
    hosts.remount("n1", f"size={RAMIFY.stat().st_size * 3 // 2}")  # A second copy would not fit.
    for _ in range(2):
        assert hosts.shell.text(f"{RUN} -H n1 hostname") == "n1\n"


def test_a_host_that_has_ramify_gets_one_login_and_no_cache(hosts):
    hosts.install("n1")
    hosts.use_ssh('echo "$1" >>logins; exec ssh "$@"')
    assert hosts.shell.run(f"{RUN} -H n1,n2 hostname").lines == ["n1", "n2"]
    assert sorted((hosts.shell.cwd / "logins").read_text().split()) == ["n1", "n2", "n2"]
    assert not hosts.lab.path(CACHE, "n1").exists()


def test_a_host_with_another_version_runs_ours(hosts):
    hosts.install("n1", "9.9.9")
    assert hosts.shell.text(f"{RUN} -H n1 ramify --version") == hosts.shell.text("ramify --version")


def test_the_stand_ins_and_libpmi_come_along(hosts):
    found = hosts.shell.text(f"{RUN} -H n1 sh -c 'command -v srun && command -v ramify'").split()
    entry = f"{CACHE}/entries/{hosts.cached('n1')[0].name}/data"
    assert found == [f"{entry}/compat/srun", f"{entry}/bin/ramify"]
    rank = f"""sh -c 'ldd $0 | grep -q {entry}/lib/ramify/libpmi2 && exec $0 2 40'"""
    output = hosts.shell.run(f"{RUN} -H n1,n2 {rank} {exchange_client('pmi2')}")
    assert output.lines == ["verified 2 ranks"]


def test_a_launch_from_a_brought_ramify(hosts):
    assert hosts.shell.run(f"{RUN} -H n1 {RUN} -H n2,n3 hostname").lines == ["n2", "n3"]


def test_of_a_prefix_only_ramifys_files_travel(hosts):
    (hosts.prefix / "share/ramify").mkdir(parents=True)
    (hosts.prefix / "share/ramify/bundled-files").write_text("lib/libbundled.so\n")
    for name in ["libbundled.so", "libother.so"]:
        (hosts.prefix / "lib" / name).write_text(name)
    hosts.shell.run(f"{RUN} -H n1,n2 --fanout 1 true")
    [entry] = hosts.cached("n2")
    assert [file.read_text() for file in entry.glob("data/lib/*.so")] == ["libbundled.so"]


def test_a_login_shell_that_prints_a_banner_and_fails_as_csh_does(hosts):
    hosts.use_ssh("""printf 'Welcome,\nwith no end of line'
        ssh "$@"; status=$?
        exit $((status == 127 ? 1 : status))""")
    assert hosts.shell.text(f"{RUN} -H n1 hostname") == "n1\n"


def test_launches_side_by_side_with_one_home(hosts):
    line = f"env -u RAMIFY_CACHE {RUN} -H n[1-3] hostname"
    launches = [hosts.shell.start(line) for _ in range(2)]
    assert [finish(launch).lines for launch in launches] == [ALL, ALL]
    cache = hosts.lab.path("/run/lab/home/.cache/ramify")
    assert [path.name for path in cache.iterdir()] == ["entries"]
    assert len(list(cache.glob("entries/*"))) == 1


def test_the_entry_is_held_while_in_use_and_evicted_afterwards(hosts):
    is_free = f"sh -c 'flock -n {CACHE}/entries/*/index true'"
    hosts.shell.run(f"{RUN} -H n1 {is_free}", 1)
    hosts.shell.run(f"ssh n1 \"{is_free}\"")
    [first] = hosts.cached("n1")
    hosts.install("login", "9.9.9")
    hosts.shell.run(f"RAMIFY_CACHE_LIMIT=1M {RUN} -H n1 true")
    [second] = hosts.cached("n1")
    assert first != second


@pytest.mark.parametrize("damage", [
    "truncate -s 5000 bin/ramify",
    "echo more >>lib/ramify/libpmi.so.0",
    "rm compat/srun",
    "rm ../index",
    # Neither its size nor its time shows this.
    "touch -r bin/ramify time; printf garbage 1<>bin/ramify; touch -r time bin/ramify",
])
def test_a_damaged_copy_is_replaced(hosts, damage):
    hosts.shell.run(f"{RUN} -H n1 true")
    hosts.lab.run(["sh", "-ec", f"cd {CACHE}/entries/*/data; {damage}"], "n1")
    assert hosts.shell.text(f"{RUN} -H n1 hostname") == "n1\n"
    [entry] = hosts.cached("n1")
    for file in ["bin/ramify", "lib/ramify/libpmi.so.0", "compat/srun"]:
        assert (entry / "data" / file).read_bytes() == (hosts.prefix / file).read_bytes()


def test_a_transfer_that_is_cut(hosts):
    hosts.use_ssh("""[[ $2 != 'exec sh' ]] || exec < <(stdbuf -o0 head -c 1000000)
        exec ssh "$@" """)
    assert hosts.refusal().endswith("does not match its digest. Start again")
    assert hosts.shell.text(f"RAMIFY_SSH=ssh {RUN} -H n1 hostname") == "n1\n"


def test_a_connection_that_ends_during_the_transfer(hosts):
    hosts.use_ssh("""[[ $2 != 'exec sh' ]] || exec > >(sed -u /next-file/q)
        exec ssh "$@" """)
    assert hosts.refusal().endswith("the connection ended during the transfer. Start again")


def test_a_transfer_that_stalls(hosts):
    hosts.use_ssh("""[[ $2 != 'exec sh' ]] || exec sleep 1000
        exec ssh "$@" """)
    message = hosts.shell.run(f"{RUN} -H n1 --start-timeout 3s true", 125).message
    assert "(--start-timeout). Ramify was being brought there" in message


@pytest.mark.slow
def test_a_slow_transfer_outlasts_the_start_timeout(hosts):
    rate = RAMIFY.stat().st_size // 7
    hosts.lab.use_openssh()
    hosts.lab.run(f"tc qdisc add dev to-n1 root tbf rate {rate}bps burst 256k latency 1s".split())
    assert hosts.shell.run(f"{RUN} -H n1 --start-timeout 5s hostname").lines == ["n1"]


def test_a_transfer_that_is_altered(hosts):
    hosts.use_ssh("""[[ $2 != 'exec sh' ]] || exec < <(stdbuf -o0 tr '\\377' '\\376')
        exec ssh "$@" """)
    assert "does not match its digest" in hosts.refusal()


def test_a_full_disk(hosts):
    hosts.remount("n1", "size=1m")
    assert re.fullmatch(
        "cannot start an agent on n1: Ramify .* cannot be brought there: cannot write to its cache:"
        f" '{CACHE}: .*No space left on device'. Make room for .* there, or name another in "
        "RAMIFY_CACHE", hosts.refusal())


def test_a_cache_that_is_mounted_noexec(hosts):
    hosts.remount("n1", "noexec")
    assert hosts.refusal().endswith("mounted noexec. Name another in RAMIFY_CACHE")


def test_a_cache_that_others_can_write(hosts):
    hosts.lab.run(["mkdir", "-m", "777", CACHE], "n1")
    assert f"{CACHE} is not for this user alone to write" in hosts.refusal()


def test_another_architecture(hosts):
    uname = hosts.lab.path("/run/lab/bin/uname")
    uname.write_text("#!/bin/sh\necho Linux s390x\n")
    uname.chmod(0o755)
    assert "it runs 'Linux s390x', and this Ramify is for" in hosts.refusal()


@pytest.mark.parametrize("change, why", [
    (lambda code: code.replace(b"GLIBC_2.", b"GLIBC_9."), "its C library is too old"),
    (lambda code: b"", "this build does not run there"),
], ids=["glibc", "missing"])
def test_a_host_that_cannot_load_the_build(hosts, change, why):
    [library] = re.findall(r"=> (\S*libgcrypt\S*)", hosts.lab.run(["ldd", RAMIFY]))
    (hosts.shell.cwd / "library").write_bytes(change(Path(library).read_bytes()))
    hosts.lab.run(["mount", "--bind", hosts.shell.cwd / "library", library], "n1")
    message = hosts.refusal()
    assert why in message and "libgcrypt" in message and "from Ramify's archive" in message


@pytest.mark.parametrize("version", [None, "9.9.9"])
def test_the_switch_forbids_it(hosts, version):
    if version:
        hosts.install("n1", version)
    assert "RAMIFY_BRING_SELF forbids sending" in hosts.refusal("RAMIFY_BRING_SELF=no")


def test_the_doctor(hosts):
    hosts.remount("n3", "noexec")
    report = hosts.shell.text("ramify doctor -H n1:1,n2:1,n3:1 --program true", 1)
    assert report.startswith("n3: lacks Ramify") and "mounted noexec" in report
    assert report.endswith("Fine: n[1-2].\n")


def test_detecting_hardware(hosts):
    assert "NodeName=n[1-2]" in hosts.shell.text("ramify config detect -H n1,n2")


def test_a_farm_of_steps(hosts):
    hosts.shell.write("tasks", "hostname\n")
    assert hosts.shell.run("ramify farm -H n1:1,n2:1 -n 2 tasks").lines == ["n1", "n2"]


@pytest.fixture
def queue(hosts):
    """A shell for a cluster of the three hosts, which the test brings up."""
    hosts.shell.variables["RAMIFY_CLUSTER"] = str(hosts.shell.cwd / "state")
    hosts.shell.write("nodes.conf", "NodeName=n[1-3] CPUs=1\n")
    yield hosts.shell
    hosts.shell.run("ramify down")


def test_a_cluster(hosts, queue):
    hosts.install("n2")
    hosts.install("n3", "9.9.9")
    queue.run("ramify up --config nodes.conf")
    assert [len(hosts.cached(host)) for host in ALL] == [1, 0, 1]
    queue.run(f"ssh n1 'flock -n {CACHE}/entries/*/index true'", 1)
    for first in ALL:
        queue.run(f"sbatch -W -N 1 -w {first} -o {first} --wrap 'srun hostname'")
        assert (queue.cwd / first).read_text() == f"{first}\n"
    queue.run("sbatch -W -N 3 -o out --wrap 'srun ramify --version'")
    assert (queue.cwd / "out").read_text() == queue.text("ramify --version") * 3


def test_a_node_to_which_ramify_cannot_be_brought(hosts, queue):
    hosts.remount("n2", "noexec")
    assert "mounted noexec" in queue.run("ramify up --config nodes.conf").stderr


@pytest.mark.slow
def test_a_reload_brings_the_new_version(hosts, queue):
    queue.run("ramify up --config nodes.conf")
    hosts.install("login", "9.9.9")
    queue.run("ramify reload")
    wait_until(lambda: queue.text("ramify nodes --json").count('"9.9.9"') == 3)
    assert queue.text("srun -N 3 ramify --version") == "ramify 9.9.9\n" * 3


def test_an_ordinary_user_over_openssh(hosts):
    lab, user = hosts.lab, User.ordinary()
    lab.use_openssh()
    home = lab.give_nobody_a_login()
    become = f"{' '.join(user.become())} env -u RAMIFY_CACHE HOME={home}"
    hello = shutil.copy(mpi_program("hello", "ompi4"), hosts.shell.cwd)
    output = hosts.shell.run(f"{become} {RUN} -H n[1-3] --fanout 2 {hello}")
    assert_hello(output, [1, 1, 1])
    for host in ALL:
        [entry] = lab.path(f"{home}/.cache/ramify/entries", host).iterdir()
        assert entry.stat().st_uid == user.uid
