"""The archive and the Debian package. Run './dev package', then './dev test -m packages'."""

import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import Ramify, assert_hello, python, sh
from lab import Unavailable
from lab.machines import Machine
from lab.programs import RAMIFY, TOP, exchange_client, mpi_environment, mpi_program
from lab.users import User
from shell_harness import Shell

pytestmark = pytest.mark.packages

BUILD = RAMIFY.parents[1]
TOOLCHAIN = BUILD / "archive/toolchain"
TARGET = f"{platform.machine()}-conda-linux-gnu"
GLIBC = TOOLCHAIN / TARGET / "sysroot/lib64"


def output_of(*command):
    return subprocess.check_output(command, text=True, env={**Machine.environment, "LC_ALL": "C"})


def built(pattern):
    if not (files := list(BUILD.glob(pattern))):
        raise Unavailable(f"'./dev package' has not made {pattern}")
    return max(files, key=lambda file: file.stat().st_mtime)


def dynamic_entries(file, kind):
    return re.findall(rf"\({kind}\).*\[(.*)\]", output_of("readelf", "--dynamic", file))


def binaries(top):
    return [top / "bin/ramify", *top.glob("lib/**/*.so*")]


@pytest.fixture(scope="module")
def top():
    """The archive's top directory, unpacked by an ordinary user on a path with a space."""
    user = User.ordinary()
    with user.directory() as home, built("ramify-*-linux-*.tar.xz").open() as archive:
        directory = home / "my tools"
        subprocess.run([*user.become(), "sh", "-c", 'mkdir "$0" && tar -xJ -C "$0"', directory],
                       stdin=archive, check=True)
        [only] = directory.iterdir()
        yield only


@pytest.fixture(scope="module")
def bare_root(top, tmp_path_factory):
    """A root with glibc 2.28, the archive and two clients. It has no shell and no /etc."""
    root = tmp_path_factory.mktemp("root")
    shutil.copytree(top, root / "my tools", symlinks=True)
    shutil.copytree(GLIBC, root / "lib64", symlinks=True)
    (root / "lib").symlink_to("lib64")
    for directory in ["dev", "proc", "sys", "tmp"]:
        (root / directory).mkdir()
    for client, flags in {"pmi1": [], "pmix": ["-lpmix", "-Wl,-rpath,/my tools/lib"]}.items():
        output_of(TOOLCHAIN / f"bin/{TARGET}-gcc", TOP / f"mpi-tests/{client}_kvs.c",
                  f"-I{TOOLCHAIN}/include", f"-L{TOOLCHAIN}/lib", "-o", root / client, *flags)
    output_of("chmod", "-R", "a+rX", root)
    return root


@pytest.mark.parametrize("client", ["pmi1", "pmix"])
def test_the_archive_needs_only_glibc_2_28(own_cluster, bare_root, client):
    own_cluster.executable = Path("/my tools/bin/ramify")
    enter = ["unshare", "--mount", "sh", "-ec", """
        for directory in dev proc sys; do mount --rbind /$directory "$0/$directory"; done
        mount -t tmpfs tmpfs "$0/tmp"
        exec chroot --userspec 65534:65534 "$0" "$@" """, bare_root]
    output = own_cluster.run("--virtual-hosts 2 -n 4", [f"/{client}", "10", "1000"], under=enter)
    assert "ok ranks=4 bytes_per_round=40000" in output.lines and output.stderr == ""


@pytest.mark.parametrize("mpi", ["ompi4", "ompi5", "mpich5", "impi"])
def test_the_archive_runs_each_mpi_across_hosts(shared_lab, top, tmp_path, mpi):
    output = Ramify(shared_lab, tmp_path, top / "bin/ramify").run(
        "-H n1:2,n2:2,n3 --fanout 1", [mpi_program("hello", mpi)], env=mpi_environment(mpi))
    assert_hello(output, [2, 2, 1])
    assert output.messages == []


def test_the_archive_brings_its_libraries_to_hosts_that_lack_it(own_cluster, top):
    for host in ["n1", "n2"]:
        own_cluster.machine.run(["mount", "-t", "tmpfs", "tmpfs", top], host)
    own_cluster.executable = top / "bin/ramify"
    rank = sh('"$0" && grep -q "/entries/ramify-.*/lib/libpmix" /proc/$PPID/maps')
    assert_hello(own_cluster.run("-H n1,n2 --fanout 1", [*rank, mpi_program("hello", "ompi4")]),
                 [1, 1])


def test_one_command_runs_mpi_on_hosts_that_have_nothing(own_cluster, top):
    lab, user = own_cluster.machine, User.ordinary()
    lab.use_openssh()
    home = lab.give_nobody_a_login()
    shutil.copy(mpi_program("hello", "ompi4"), top.parent)
    for host in ["n1", "n2", "n3"]:
        lab.remove_open_mpi(host)
        lab.run(["mount", "-t", "tmpfs", "tmpfs", top.parent], host)
    ramify = Ramify(lab, top.parent, top / "bin/ramify", user)
    output = ramify.run("-H n1:2,n2,n3 --fanout 2 --copy hello", ["./hello"], env={"HOME": home})
    assert_hello(output, [2, 1, 1])
    assert output.stderr == ""


def test_the_agent_loads_the_archives_libraries_and_the_rank_does_not(shared_lab, top, tmp_path):
    rank = python(f"""
        import ctypes, os
        mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
        mpi.MPI_Init(None, None)
        ours, agents = (open(f"/proc/{{pid}}/maps").read() for pid in (os.getpid(), os.getppid()))
        print("{top}/lib/libpmix" in agents, "{top}" in ours,
              sorted(name for name, value in os.environ.items() if "{top}" in value))
        mpi.MPI_Finalize()
    """)
    output = Ramify(shared_lab, tmp_path, top / "bin/ramify").run("-H n1,n2", rank)
    assert output.lines == ["True False ['LD_LIBRARY_PATH', 'RAMIFY_LIBPMI_DIRECTORY']"] * 2


@pytest.mark.parametrize("protocol", ["pmi1", "pmi2"])
def test_the_archive_gives_ranks_its_pmi_libraries(shared_lab, top, tmp_path, protocol):
    script = sh(f'ldd "$0" | grep -q "{top}/lib/ramify/libpmi" && exec "$0" 2 40')
    output = Ramify(shared_lab, tmp_path, top / "bin/ramify").run(
        "-H n1,n2", [*script, exchange_client(protocol)])
    assert output.lines == ["verified 2 ranks"]


def test_the_archives_compatible_commands_and_queue(shared_lab, top, tmp_path):
    shell = Shell(shared_lab, tmp_path, {"RAMIFY_CLUSTER": str(tmp_path / "state")})
    shell.write("nodes.conf", "NodeName=n[1-2] CPUs=1\nPartitionName=all Nodes=ALL Default=YES\n")
    assert shell.text(f"""
        PATH='{top}/bin':/run/lab/bin:/usr/bin
        eval "$(ramify env)"
        ramify up --config nodes.conf >&2
        [[ $(command -v srun) == '{top}'/* ]] && srun -N 2 hostname | sort
        ramify down >&2""") == "n1\nn2\n"


def test_the_archive_holds_the_manual_and_the_suite(top):
    assert top.name + ".tar.xz" == built("ramify-*-linux-*.tar.xz").name
    assert {page.name + ".scd" for page in top.glob("share/man/man?/*")} == {
        source.name for source in TOP.glob("man/*.scd")}
    assert {unit.name for unit in top.glob("lib/systemd/*/*")} == {
        "ramify.service", "ramify@.service"}
    assert "--launcher" in output_of(top / "share/ramify/mpi-tests/run", "--help")


def test_the_archive_looks_for_nothing_outside_itself(top):
    for file in binaries(top):
        assert dynamic_entries(file, "RUNPATH") == []
        assert dynamic_entries(file, "RPATH") in (["$ORIGIN"], ["$ORIGIN/.."], ["$ORIGIN/../lib"])
        assert bytes(TOOLCHAIN) not in file.read_bytes()


def test_every_bundled_library_has_a_notice(top):
    notices = top / "share/doc/ramify/third-party"
    index = (notices / "README").read_text().split()
    bundled = [file for file in binaries(top) if file.parent.name != "ramify"]
    assert [file for file in bundled if str(file.relative_to(top)) not in index] == []
    assert [directory for directory in notices.glob("*/") if not any(directory.iterdir())] == []


def test_the_debian_package_uses_the_systems_libraries(tmp_path):
    package = built("ramify_*.deb")
    depends = output_of("dpkg-deb", "--field", package, "Depends")
    for library in ["libpmix2", "libhwloc", "libgcrypt", "libprotobuf-lite", "libsqlite3",
                    "libzstd", "libfmt", "libstdc++"]:
        assert library in depends
    output_of("dpkg-deb", "--extract", package, tmp_path)
    ramify = Ramify(Machine(), tmp_path, tmp_path / "usr/bin/ramify")
    assert_hello(ramify.run("-n 2", [mpi_program("hello", "ompi4")]), [2])
    assert ramify.run("-n 2", [exchange_client("pmi1"), "2", "40"]).lines == ["verified 2 ranks"]
