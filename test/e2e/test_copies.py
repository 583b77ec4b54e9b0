"""Programs and files reach hosts that share nothing with the launcher's, through their caches."""

import os
import shutil
import signal
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import pytest
from harness import WAIT, assert_hello
from lab.machines import open_lab
from lab.processes import wait_until
from lab.programs import mpi4py_python, mpi_program, peer, program_with_library
from shell_harness import Shell

HOSTS = ["n1", "n2", "n3"]
OWN = "/run/lab/own"  # Each host has another file system here.
ENV = {"RAMIFY_CACHE": f"{OWN}/cache"}
ALL = "-H n1,n2,n3 --fanout 1"
PAYLOAD = os.urandom(3_000_000)
DIGEST = sha256(PAYLOAD).hexdigest() + "  data"


def hide(lab, folder, hosts=HOSTS, options="mode=1777"):
    for host in hosts:
        lab.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], host)


def separate(lab, work):
    """Gives each host its own cache, and hides the folder around `work` from all but the login."""
    lab.run(["mkdir", OWN])
    hide(lab, OWN, ["login", *HOSTS])
    hide(lab, work.parent)
    work.mkdir()
    (work / "data").write_bytes(PAYLOAD)


@pytest.fixture
def shell(tmp_path):
    with open_lab(3) as lab:
        separate(lab, tmp_path / "work")
        yield Shell(lab, tmp_path / "work", ENV)


@pytest.fixture
def apart(own_site):
    work = own_site.cwd / "work"
    separate(own_site.machine, work)
    return replace(own_site, cwd=work)


def cached(lab, host):
    return sorted(lab.path(f"{OWN}/cache/entries", host).glob("[!.]*/data"))


def sums(shell, options=""):
    return shell.run(f"{options} ramify run {ALL} --copy data sha256sum data").lines


def test_ranks_run_from_the_copies(apart):
    (apart.cwd / "input/empty").mkdir(parents=True)
    (apart.cwd / "input/a b").write_text("text\n")
    (apart.cwd / "input/link").symlink_to("a b")
    (apart.cwd / "job").write_text("#!/bin/sh\ncat input/link; ls input; sha256sum data\n")
    (apart.cwd / "job").chmod(0o755)
    output = apart.run(f"{ALL} --copy job --copy input/ --copy data", ["./job"], env=ENV)
    assert output.lines == sorted(["text", "a b", "empty", "link", DIGEST] * 3)
    assert output.messages == []
    assert not list(apart.machine.path(f"{OWN}/cache/steps", "n2").iterdir())


def test_the_whole_folder_can_be_copied(shell):
    assert shell.run(f"ramify run {ALL} --copy . sha256sum data").lines == [DIGEST] * 3


def test_with_a_directory_of_their_own_ranks_find_the_copies_by_a_variable(shell):
    line = """ramify run -H n1 -D / --copy data sh -c 'pwd; cd $RAMIFY_COPIES; sha256sum data'"""
    assert shell.text(line) == f"/\n{DIGEST}\n"


def test_a_second_launch_sends_only_what_has_changed(shell):
    def received():
        return int(shell.machine.run(["awk", "/eth0/ {print $2}", "/proc/net/dev"], "n3"))

    assert sums(shell) == [DIGEST] * 3
    first = received()
    assert first > len(PAYLOAD)
    assert sums(shell) == [DIGEST] * 3
    assert received() - first < len(PAYLOAD) / 10
    (shell.cwd / "data").write_bytes(PAYLOAD[::-1])
    assert sums(shell) == [sha256(PAYLOAD[::-1]).hexdigest() + "  data"] * 3


@pytest.mark.parametrize("damage", [
    lambda data: data.write_bytes(PAYLOAD[::-1]), lambda data: os.truncate(data, 5), Path.unlink,
    lambda data: data.with_name("index").write_text("?"),
    lambda data: data.with_name("index").unlink()])
def test_a_damaged_entry_is_sent_again(shell, damage):
    sums(shell)
    damage(*cached(shell.machine, "n2"))
    assert sums(shell) == [DIGEST] * 3


def test_a_rank_that_writes_to_its_copy_does_not_spoil_the_next_launch(shell):
    output = shell.run("ramify run -H n2 --copy data sh -c 'echo x >>data; echo y >result'")
    folder = output.message.split("'")[1]
    assert "the ranks have left files in" in output.message
    assert sums(shell) == [DIGEST] * 3
    assert folder in shell.text("ramify run -H n2 -D / ramify cache clear")
    assert shell.machine.path(f"{folder}/result", "n2").read_text() == "y\n"


@pytest.mark.parametrize("copies", [". --copy link/", "link --copy .", ". --copy link/inner/file"])
def test_a_link_that_is_named_is_followed_and_its_files_stay(shell, copies):
    shell.run("mkdir -p ../own/inner/empty; echo text >../own/inner/file; ln -s $PWD/../own link")
    assert shell.text(f"ramify run --copy {copies} cat link/inner/file") == "text\n"
    assert shell.text(f"ramify run -H n1 --copy {copies} cat link/inner/file") == "text\n"
    shell.run("ramify run --copy link sh -c 'rm -r link; ln -s $0 link' $PWD/../own")
    assert shell.text("ls ../own/inner").split() == ["empty", "file"]


def test_files_with_equal_contents_stay_apart(shell):
    line = "cp data b; ramify run --copy data --copy b sh -c 'echo >>b; sha256sum data'"
    assert shell.run(line).lines == [DIGEST]


def test_the_cache_and_the_launchers_own_output_are_not_copied(shell):
    shell.run("""mkdir -p cache/entries/.git cache/steps/mine; echo start >log
        RAMIFY_CACHE=$PWD/cache ramify run -v --events events --copy . ls >>log 2>errors""")
    assert shell.text("cat log") == "start\ndata\n"
    shell.run("rmdir cache/entries/.git cache/steps/mine")


def test_a_restart_finds_what_the_last_attempt_wrote(shell):
    line = "ramify run -H n1 --restarts 2 --copy data sh -c 'echo >>log; [ $(wc -l <log) = 3 ]'"
    shell.run(line)
    assert len(os.listdir(shell.machine.path(f"{OWN}/cache/steps", "n1"))) == 1


def test_a_copied_program_spawns_itself_on_another_host(shell):
    shell.write("job", f"""\
        #!{mpi4py_python()}
        import socket, sys
        from mpi4py import MPI
        parent = MPI.Comm.Get_parent()
        (parent or MPI.COMM_SELF.Spawn(sys.argv[0])).Disconnect()
        print(socket.gethostname())""")
    assert shell.run("ramify run -H n1:1,n2:1 -n 1 --copy job ./job").lines == ["n1", "n2"]


def test_launches_side_by_side_share_one_entry(shell):
    line = f"for i in 1 2 3 4; do ramify run {ALL} --copy data sha256sum data & done; wait"
    output = shell.run(line)
    assert (output.lines, output.messages) == ([DIGEST] * 12, [])
    assert len(list(shell.machine.path(f"{OWN}/cache/entries", "n3").iterdir())) == 1


def test_a_transfer_that_is_cut_is_an_error_and_leaves_no_entry(apart):
    lab = apart.machine
    entries = lab.path(f"{OWN}/cache/entries", "n3")
    lab.run("tc qdisc add dev to-n3 root tbf rate 2mbit burst 32k latency 1s".split())
    step = apart.start(f"{ALL} --copy data", ["sha256sum", "data"], env=ENV)
    wait_until(lambda: list(entries.glob(".*/data")))
    agent, = (each for each in lab.processes_on("n3") if each.name == "ramify-agent")
    agent.signal(signal.SIGKILL)
    assert "n3" in step.finish(125).message
    assert cached(lab, "n3") == []
    lab.run("tc qdisc del dev to-n3 root".split())
    assert apart.run(f"{ALL} --copy data", ["sha256sum", "data"], env=ENV).lines == [DIGEST] * 3
    assert len(list(entries.iterdir())) == 1


def test_a_slow_transfer_shows_progress_and_is_no_hang(shell):
    (shell.cwd / "large").write_bytes(PAYLOAD * 5)  # This is more than a link takes at once.
    shell.machine.run("tc qdisc add dev to-n1 root tbf rate 24mbit burst 32k latency 1s".split())
    line = "ramify run -H n1 --hang-timeout 2s --copy large wc -c large"
    output = shell.text(f"TERM=xterm script -qec '{line}' /dev/null")
    assert "copying large: " in output and f"{len(PAYLOAD) * 5} large" in output


def test_a_restart_has_the_copies_on_a_spare_too(shell):
    line = f"""ramify run {ALL} --restarts 2 --spares 1 --copy data sh -c '
        [ $RAMIFY_HOST != n2 ] || exit 1; [ $RAMIFY_RESTART = 2 ] && sha256sum data || {WAIT}'
    """
    assert shell.run(line).lines == [DIGEST] * 2


@pytest.mark.parametrize("options, cause", [
    ("size=1m", "No space left on device. Make room there"), ("noexec", "mounted noexec")])
def test_a_cache_that_cannot_serve_is_named_with_the_remedy(shell, options, cause):
    shutil.copy("/bin/echo", shell.cwd)
    hide(shell.machine, OWN, ["n2"], options)
    message = shell.run(f"ramify run {ALL} --copy data --copy echo ./echo", 125).message
    assert message.startswith("cannot copy to n2: ") and cause in message
    assert message.endswith("another in RAMIFY_CACHE")


def test_a_cache_that_others_can_write_is_refused(shell):
    shell.machine.run(["mkdir", "-m", "777", f"{OWN}/cache"], "n1")
    assert "other users can write" in shell.run("ramify run -H n1 --copy data true", 125).message


@pytest.mark.parametrize("line, message", [
    ("ramify run --copy absent true", "absent': No such file or directory"),
    ("ramify run --copy /dev/null true", "'/dev/null' is neither a file nor a folder"),
    ("ramify run --copy /bin/true --copy true true", "would both be copied as 'true'"),
    ("touch true; ramify run --copy . --copy /bin/true true", "would both be copied as 'true'"),
    ("RAMIFY_CACHE=cache ramify run --copy . true", "RAMIFY_CACHE is 'cache'. Give an absolute"),
    ("RAMIFY_CACHE_LIMIT=much ramify cache", "RAMIFY_CACHE_LIMIT: "),
    ("ramify cache clean", "write 'ramify cache list' or 'ramify cache clear'")])
def test_bad_input_is_refused(laptop, line, message):
    assert message in laptop.run(f"export RAMIFY_CACHE=$PWD/cache; {line}", 125).message


def test_the_cache_drops_what_was_used_longest_ago_but_nothing_in_use(laptop):
    shell = replace(laptop, variables={"RAMIFY_CACHE": str(laptop.cwd / "cache"),
                                       "RAMIFY_CACHE_LIMIT": "7M"})
    for name in "abc":
        (shell.cwd / name).write_bytes(name.encode() + PAYLOAD)

    def sources(line):
        return [Path(row.split()[-1]).name for row in shell.text(line).splitlines()[1:-1]]

    shell.run("for name in a b a c; do ramify run --copy $name true; done")
    assert sources("ramify cache") == ["a", "c"]
    assert sources("ramify run --copy a ramify cache clear") == ["a"]
    assert "in use" in shell.text("ramify run --copy a ramify cache list")
    assert sources("RAMIFY_CACHE_LIMIT=1M ramify run --copy b ramify cache") == ["b"]
    assert sources("ramify cache") == []


def test_a_program_brings_the_libraries_that_a_host_lacks(shell):
    program, library = program_with_library()
    shutil.copy(program, shell.cwd)
    (shell.cwd / "lib").mkdir()
    shell.run(f"cc -shared -xc - -o lib/{library.name} <<<'int solve(void) {{ return 7; }}'")
    shell.write("nodes.conf", "NodeName=n[1-3] CPUs=1\n")
    prefix = "LD_LIBRARY_PATH=$PWD/lib RAMIFY_CONFIG=nodes.conf"
    shell.run(f"{prefix} ramify run -H n1 --copy solver ./solver", 7)
    assert len(cached(shell.machine, "n1")) == 2  # The host has its own C library.
    shell.run(f"{prefix} mpirun -H n2 --preload-binary ./solver", 7)
    shell.run(f"{prefix} srun -N3 --bcast ./solver", 7)
    output = shell.run(f"{prefix} srun -N1 --bcast --send-libs=no ./solver", 127)
    assert library.name in output.stderr


@pytest.mark.parametrize("mpi", ["ompi5", "mpich5"])
def test_a_program_brings_its_mpi(apart, mpi):
    shutil.copy(mpi_program("hello", mpi), apart.cwd)
    hide(apart.machine, peer(mpi))
    assert_hello(apart.run("-H n1:2,n2,n3 --copy hello", ["./hello"], env=ENV), [2, 1, 1])


def test_a_program_brings_the_systems_mpi_with_its_plugins(apart):
    shutil.copy(mpi_program("hello", "ompi4"), apart.cwd)
    for host in HOSTS:
        apart.machine.remove_open_mpi(host)
    output = apart.run("-H n1:2,n2,n3 --copy hello", ["./hello"], env=ENV)
    assert_hello(output, [2, 1, 1])
    assert output.stderr == ""


def test_the_spellings_of_other_launchers(shell):
    shutil.copy("/bin/echo", shell.cwd / "prog")
    shell.write("nodes.conf", "NodeName=n[1-2] CPUs=1\n")
    assert shell.run("mpirun -H n1,n2 --preload-binary ./prog word").lines == ["word"] * 2
    assert shell.run("mpirun -H n1,n2 -s prog word").lines == ["word"] * 2
    assert shell.run("mpirun -H n1 --preload-files prog,data sha256sum data").lines == [DIGEST]
    srun = "RAMIFY_CONFIG=nodes.conf srun -N2"
    assert shell.run(f"{srun} --bcast ./prog word").lines == ["word"] * 2
    assert shell.run(f"{srun} --bcast={OWN}/ ./prog word").lines == ["word"] * 2
    assert shell.machine.path(f"{OWN}/prog", "n2").exists()


def test_a_missing_working_directory_gets_what_each_launcher_does(shell):
    shell.write("nodes.conf", "NodeName=n[1-2] CPUs=1\n")
    assert shell.run("ramify run -H n1 pwd", 125).message.endswith(
        "--copy brings the files that the ranks need")
    assert shell.text("mpirun -H n1 pwd") == "/run/lab/home\n"
    assert "cannot enter" in shell.run("mpirun -H n1 -wdir $PWD pwd", 125).message
    assert "cannot enter" in shell.run("mpiexec -hosts n1 pwd", 125).message
    output = shell.run("RAMIFY_CONFIG=nodes.conf srun -N1 pwd")
    assert output.lines == ["/tmp"] and output.message.endswith("Going to /tmp instead")


def test_bcast_to_named_hosts(shell):
    assert shell.text(f"ramify bcast -H n1,n3 data {OWN}/%N") == ""
    for host in ["n1", "n3"]:
        assert shell.machine.path(f"{OWN}/{host}", host).read_bytes() == PAYLOAD
    assert os.listdir(shell.machine.path(OWN, "n2")) == []
    hide(shell.machine, OWN, ["n2"], "size=1m")
    shell.machine.path(f"{OWN}/data", "n2").write_text("older")
    assert "No space left" in shell.run(f"ramify bcast -H n2 data {OWN}", 125).message
    assert os.listdir(shell.machine.path(OWN, "n2")) == ["data"]
    assert shell.machine.path(f"{OWN}/data", "n2").read_text() == "older"
