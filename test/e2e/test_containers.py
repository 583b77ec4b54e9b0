"""Ranks and batch scripts run in containers, of images that these tests make."""

import json
import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from harness import WAIT, Ramify, assert_hello, sh
from lab import images
from lab.machines import Machine, open_lab
from lab.processes import wait_until
from lab.programs import RAMIFY, exchange_client, kvs_client, mpi_program, peer, public_ramify
from lab.users import User
from shell_harness import Shell

ORDINARY = User.ordinary()
ENROOT_FILES = {"etc/environment": 'PATH="/bin"\nA=image\nB=image\n', "work/here": "here\n",
                "etc/rc": 'mkdir -p "/work" 2> /dev/null\ncd "/work" && unset OLDPWD || exit 1\n'}


@pytest.fixture(scope="module")
def store():
    """A folder that every user can read."""
    with User.current().directory() as folder:
        folder.chmod(0o755)
        yield folder


@pytest.fixture(scope="module")
def root(store):
    return images.make_root(store / "root", ENROOT_FILES)


@pytest.fixture(scope="module")
def image(store, root):
    devices = ["-p", "/dev d 755 0 0", "-p", "/dev/null c 666 0 0 1 3"]
    return images.squash(root, store / "image.sqsh", *devices)


@pytest.fixture(scope="module")
def mpi_image(store):
    root = images.make_root(store / "mpi")
    libraries = Path("/usr/lib")
    plugins = [*libraries.glob("*/openmpi/lib/openmpi3/*.so"),
               *libraries.glob("*/pmix2/lib/pmix/*.so")]
    clients = [kvs_client("pmi1"), kvs_client("pmi2"), kvs_client("pmix"), exchange_client("pmi1")]
    images.add_programs(root, [*clients, mpi_program("skip_barrier", "mpich4")], plugins)
    return root


def unprivileged(machine, cwd):
    return Ramify(machine, cwd, public_ramify(), ORDINARY)


@pytest.fixture
def alone():
    """Ramify as an ordinary user on this machine."""
    with ORDINARY.directory() as cwd:
        yield unprivileged(Machine(), cwd)


@pytest.fixture
def across(best_machine, alone):
    return replace(alone, machine=best_machine)


@pytest.fixture
def shell(alone):
    """A shell of an ordinary user, which has the compatible commands."""
    (alone.cwd / "bin").mkdir()
    for name in ["ramify", "srun", "mpirun"]:
        (alone.cwd / "bin" / name).symlink_to(alone.executable)

    def run(line, status=0):
        command = [*ORDINARY.become(), "env", f"PATH={alone.cwd}/bin:/usr/bin:/bin",
                   f"HOME={alone.cwd}", "bash", "-ec", line]
        done = subprocess.run(command, cwd=alone.cwd, env=Machine.environment, text=True,
                              stdin=subprocess.DEVNULL, capture_output=True)
        assert done.returncode == status, done.stderr
        return (done.stdout + done.stderr).splitlines()
    return run


def cache_of(ramify):
    return {"RAMIFY_CACHE": str(ramify.cwd / "cache")}


def run(ramify, options, program, status=0, **variables):
    return ramify.run(options, program, status, env={**cache_of(ramify), **variables})


# Images

def test_a_folder_and_a_squashfs_run_for_root_and_for_a_user(in_cgroups, root, image):
    before = sorted(root.rglob("*"))
    for each in [root, image]:
        output = run(in_cgroups, f"-n 2 --oversubscribe --container {each}",
                     sh("cat /etc/marker; id -u; echo $PWD; ! touch /etc/new /new 2>/dev/null"))
        assert output.lines == sorted(2 * ["inside", str(in_cgroups.user.uid), str(in_cgroups.cwd)])
    assert sorted(root.rglob("*")) == before


def test_a_sif_file_runs_with_the_variables_of_its_scripts(alone):
    root = images.make_root(alone.cwd / "root", {
        ".singularity.d/env/90-environment.sh": 'export PATH="/opt/bin:$PATH" A="two words"\n'})
    images.sif(images.squash(root, alone.cwd / "inner"), alone.cwd / "image.sif")
    output = run(alone, "-n 1 --container image.sif", sh('echo "$A" "${PATH%%:*}"'))
    assert output.lines == ["two words /opt/bin"]


@pytest.mark.parametrize("kind", ["oci-archive", "docker-archive"])
def test_an_archives_layers_are_stacked(shell, alone, root, kind):
    layers = [images.layer([("d/gone", b""), ("d/kept", b""), ("e/old", b"")], root),
              images.layer([("d/.wh.gone", b""), ("e/new", b""), ("e/.wh..wh..opq", b"")])]
    made = images.oci_archive(alone.cwd / "made", layers, {"Env": ["A=oci"], "WorkingDir": "/d"})
    subprocess.run(["skopeo", "--insecure-policy", "copy", "-q", f"oci-archive:{made}",
                    f"{kind}:{alone.cwd}/image.tar"], check=True)
    assert shell("srun --container-image image.tar sh -c 'echo $A; ls -A; ls -A /e'") == [
        "oci", "kept", "new"]


def test_unpacking_writes_nothing_outside_its_folder(alone, root):
    outside = alone.cwd / "outside"
    outside.mkdir()
    (outside / "kept").touch()
    ORDINARY.give(outside)
    link = images.layer([("link", outside)], root)
    images.oci_archive(alone.cwd / "a.tar", [link, images.layer(
        [("link/new", b""), ("link/.wh.kept", b""), (".wh...", b"")])])
    assert run(alone, "-n 1 --container a.tar", ["ls", "/link"]).lines == ["new"]
    climbing = images.layer([("../" * 9 + f"{outside}/x", b"")])
    images.oci_archive(alone.cwd / "b.tar", [link, climbing])
    assert "cannot unpack it" in run(alone, "-n 1 --container b.tar", ["true"], 125).message
    assert [file.name for file in outside.iterdir()] == ["kept"]


def test_a_registrys_image_is_fetched_once(shell, alone, root):
    images.oci_archive(alone.cwd / "remote", [images.layer(root=root)])
    (alone.cwd / "bin/skopeo").write_text(
        '#!/bin/sh\necho "$2" >>fetched\ncase $2 in *absent) echo no such tag >&2; exit 1; esac\n'
        'cp remote "${3#oci-archive:}"\n')
    (alone.cwd / "bin/skopeo").chmod(0o755)
    line = "srun --container-image 'localhost#team/image:{}' cat /etc/marker"
    assert shell(line.format(1))[0] == "inside"
    assert shell(line.format(1)) == ["inside"]
    assert (alone.cwd / "fetched").read_text() == "docker://localhost/team/image:1\n"
    assert shell(line.format("absent"), 1)[-1].endswith("fetching it failed: no such tag")
    (alone.cwd / "remote").rename(alone.cwd / "good")
    (alone.cwd / "remote").write_text("no image")
    assert shell(line.format(2), 1)[-1].endswith("what was fetched is not an image")
    (alone.cwd / "good").rename(alone.cwd / "remote")
    assert shell(line.format(2))[0] == "inside"


def test_a_mount_above_a_linked_directory_is_the_one_that_a_shell_sees(shell, image):
    shell("mkdir -p real/a real/data data; ln -s real/a link; touch real/data/right data/wrong")
    assert shell(f"cd link; ramify run -n 1 --container {image} --mount ../data:/d ls /d") == [
        "right"]
    assert shell("cd link; ramify run -n 1 --copy ../data ls data") == ["right"]


def test_mpirun_refuses_an_image_for_each_program(shell, image, root):
    line = f"mpirun -n 1 --container {image} true : -n 1 --container {root} true"
    assert "run in one image" in shell(line, 1)[-1]


def test_an_unpacked_image_stays_while_it_is_used_and_is_repaired(shell, alone, image):
    step = alone.start(f"-n 1 --container {image}", sh("echo up; read line; cat /etc/marker"),
                       env={"HOME": str(alone.cwd)})
    step.read_lines(1)
    shell("ramify cache clear")
    assert step.finish(input=b"\n").lines == ["inside"]
    marker, = alone.cwd.glob(".cache/ramify/entries/*/data/root/etc/marker")
    marker.write_text("damaged\n")
    assert shell(f"ramify run -n 1 --container {image} cat /etc/marker") == ["inside"]


def test_an_image_travels_to_hosts_that_cannot_see_it(alone, root, image):
    shutil.copytree(root, alone.cwd / "work/root", symlinks=True)
    shutil.copy(image, alone.cwd / "work")
    with open_lab(2) as lab:
        for host in lab.hosts:
            lab.run(["mount", "-t", "tmpfs", "tmpfs", alone.cwd], host)
        ramify = unprivileged(lab, alone.cwd / "work")
        for each in ["root", "image.sqsh"]:
            output = ramify.run(f"-H n1,n2 --fanout 1 --container {each}", ["cat", "here"],
                                env=cache_of(alone))
            assert output.lines == ["here", "here"]
            assert "so the ranks start in the image's '/work'" in output.message


def test_a_folder_that_cannot_be_read_whole_serves_hosts_that_see_it(across):
    (images.make_root(across.cwd / "root", {"etc/shadow": "x"}) / "etc/shadow").chmod(0)
    output = run(across, f"{across.hosts(2)} -n 2 --container root", ["cat", "/etc/marker"])
    assert output.lines == ["inside", "inside"]


# What the ranks get

# Debian's MPICH 4.0 often hangs in MPI_Finalize across hosts, without a container too.
@pytest.mark.parametrize("mpi", ["ompi4", "mpich5"])
def test_mpi_finds_its_neighbours_and_shares_windows(across, mpi_image, mpi):
    images.add_programs(mpi_image, [mpi_program("hello", mpi), mpi_program("node", mpi)])
    options = f"{across.hosts(2)} -n 4 --container {mpi_image}"
    assert_hello(run(across, options, ["hello"]), [2, 2])
    run(across, options, ["node", "window"])


@pytest.mark.parametrize("protocol", ["pmi1", "pmi2", "pmix"])
def test_each_pmi_works(across, mpi_image, protocol):
    output = run(across, f"{across.hosts(2)} -n 4 --container {mpi_image}",
                 [kvs_client(protocol).name, "4", "100"])
    assert b"ok ranks=4" in output.stdout


def test_spawned_ranks_run_in_the_image(across, mpi_image):
    images.add_programs(mpi_image, [mpi_program("spawn", "ompi4")])
    run(across, f"{across.hosts(2)} -n 2 --oversubscribe --timeout 60s --container {mpi_image}",
        ["/bin/spawn", "plain"])


def test_a_task_prolog_runs_in_the_container(shell, root):
    shell("echo 'echo export Z=$(cat /etc/marker)' >prolog; chmod +x prolog")
    assert shell(f"srun --container-image {root} --container-mounts prolog:/p --task-prolog /p "
                 "sh -c 'echo $Z'") == ["inside"]


def test_ramifys_libpmi_is_passed_in(local, mpi_image):
    output = run(local, f"-n 2 --oversubscribe --container {mpi_image}",
                 [exchange_client("pmi1").name, "2", "10"])
    assert output.lines == ["verified 2 ranks"]


def test_a_hosts_ranks_share_one_container(shell, image):
    for wrapped in ["", "-o out.%t"]:
        lines = shell(f"srun -n 3 {wrapped} --container-image {image} sh -c "
                      "'cat here; readlink /proc/self/ns/mnt; readlink /proc/self/ns/user'; "
                      "cat out.* 2>/dev/null || true")
        assert (len(lines), lines.count("here"), len(set(lines))) == (9, 3, 3)


def test_binding_and_limits_reach_the_ranks(shell, root):
    show = "sh -c 'grep Cpus_allowed_list /proc/self/status; ulimit -n; umask'"
    line = "ulimit -Sn 321; umask 027; ramify run -n 1 --bind thread {} " + show
    assert shell(line.format(f"--container {root}")) == shell(line.format(""))


def test_signals_and_restarts_work(alone, root):
    script = "trap 'exit 3' USR1; cat /etc/marker; echo $RAMIFY_RESTART; sleep 1000 & wait"
    step = alone.start(f"-n 1 --restarts 1 --container {root}", sh(script), env=cache_of(alone))
    for attempt in "01":
        assert step.read_lines(2) == ["inside", attempt]
        step.launcher.signal(signal.SIGUSR1)
    step.finish(3)


def test_ps_and_stacks_see_into_the_container(alone, mpi_image):
    step = alone.start(f"-n 2 --oversubscribe --container {mpi_image}",
                       ["skip_barrier", "1"], env=cache_of(alone))
    step.read_lines(2)

    def ask(command):
        return subprocess.check_output([*ORDINARY.become(), alone.executable, command, "--json",
                                        str(step.launcher.pid)], env=Machine.environment, text=True)
    assert len(json.loads(ask("ps"))["ranks"]) == 2
    wait_until(lambda: '"main"' in ask("stacks") and "MPI_Barrier" in ask("stacks"))
    step.launcher.signal(signal.SIGTERM)
    step.finish(128 + signal.SIGTERM)


def test_mounts_need_no_place_in_the_image(shell, alone, root):
    shell("mkdir data; echo file >data/file")
    mounts = "--mount data:/etc/deep/data:ro --mount data:/rw --mount data/file:/bin/file"
    script = "cat /etc/deep/data/file /bin/file /etc/marker; ! touch /etc/deep/data/x 2>/dev/null"
    for launcher in ["ramify run", "mpirun"]:
        assert shell(f"{launcher} -n 1 --container {root} {mounts} sh -ec '{script}; touch /rw/y'"
                     ) == ["file", "file", "inside"]
    assert sorted(file.name for file in (alone.cwd / "data").iterdir()) == ["file", "y"]


def test_copies_are_mounted(shell, root):
    assert shell(f"echo x >in; ramify run -n 1 --copy in --container {root} cat in") == ["x"]


def test_an_images_variables_beat_the_callers_unless_those_are_named(shell, image):
    show = "sh -c 'echo $A $B $C $PATH'"
    assert shell(f"""export A=own B=own C=own USER=somebody
                     srun --container-image {image} --container-env B {show}
                     ramify run -n 1 --container {image} --env B=own {show}
                     mpirun -n 1 --container {image} -x B {show}
                     srun --container-image {image} whoami""") == [
        *3 * ["image own own /bin"], "somebody"]


def test_nvidias_driver_is_passed_in(shell, root):
    shell("mkdir driver; cd driver; echo driver >libcuda.so.9.9; ln -s libcuda.so.9.9 libcuda.so.1")
    script = 'IFS=:; for d in $LD_LIBRARY_PATH; do ! test -s $d/libcuda.so.1 || echo $d; done'
    found = shell(f"LD_LIBRARY_PATH=$PWD/driver srun --container-image {root} sh -c '{script}'")
    assert found[-1].endswith("/driver/lib") and "/ramify." in found[-1]


def test_pmix_works_for_a_user_who_appears_to_be_root(shell, mpi_image):
    srun = f"srun --container-image {mpi_image} --container-remap-root"
    assert shell(f"{srun} id -u") == ["0"]
    assert "ok ranks=2" in "".join(shell(f"{srun} -n 2 {kvs_client('pmix').name} 4 100"))


def test_a_writable_image_is_changed_only_for_the_step(shell, image):
    if "--tmp-overlay" not in subprocess.check_output(["bwrap", "--help"], text=True):
        pytest.skip("this bubblewrap has no overlays")
    srun = f"srun --container-image {image}"
    assert shell(f"{srun} --container-writable sh -c 'echo new >/etc/marker; cat /etc/marker';"
                 f"{srun} cat /etc/marker") == ["new", "inside"]


def test_pyxiss_options_in_a_cluster(queue_login, image):
    login = replace(queue_login, variables={**queue_login.variables, **cache_of(queue_login)})
    login.write("file", "mounted\n")
    options = f"--container-image={image} --container-mounts=.:/data:ro --container-workdir=/data"
    assert login.run(f"srun -N2 {options} cat /etc/marker file").lines == [
        "inside", "inside", "mounted", "mounted"]
    login.write("job", f"#!/bin/sh -e\n#SBATCH {options}\ncat /etc/marker $1; echo $A; false; true")
    login.run("sbatch --wait -o out job file", status=1)
    assert (login.cwd / "out").read_text() == "inside\nmounted\nimage\n"


# Apptainer

@pytest.fixture
def apptainer(across):
    """The variables with which Apptainer is the runtime."""
    return {"RAMIFY_CONTAINER_RUNTIME": "apptainer",
            "PATH": f"{across.machine.environment['PATH']}:{peer('apptainer')}/bin"}


def test_apptainer_runs_each_kind_of_image(alone, apptainer, root, image):
    archive = images.oci_archive(alone.cwd / "image.tar", [images.layer(root=root)],
                                 {"Env": ["A=image"]})
    script = "cat /etc/marker; echo $A $HOME; readlink /proc/self/ns/mnt; test -d /new/place"
    for each in [root, image, archive]:
        output = run(alone, f"-n 2 --oversubscribe --container {each} --mount .:/new/place:ro",
                     sh(script), HOME="/own", **apptainer)
        assert output.lines[:4] == ["image /own", "image /own", "inside", "inside"]
        assert output.lines[4] == output.lines[5]


def test_apptainer_runs_mpi(across, apptainer, mpi_image):
    images.add_programs(mpi_image, [mpi_program("node", "ompi4")])
    options = f"{across.hosts(2)} -n 4 --container {mpi_image}"
    run(across, options, ["node", "window"], **apptainer)
    shutil.copytree(RAMIFY.parents[1] / "lib/ramify", across.cwd / "lib/ramify")
    (across.cwd / "bin").mkdir()
    with_libpmi = replace(across, executable=shutil.copy(RAMIFY, across.cwd / "bin"))
    script = f"{exchange_client('pmi1').name} 2 10; ls ${{LD_LIBRARY_PATH##*:}}/libpmi.so.0 >&2"
    assert run(with_libpmi, options, sh(script), **apptainer).lines == ["verified 4 ranks"]


def test_a_sif_file_of_apptainers_runs_under_bubblewrap(across, apptainer, root):
    subprocess.run(["apptainer", "--silent", "build", across.cwd / "image.sif", root],
                   env={**apptainer, "HOME": str(across.cwd)}, check=True)
    assert run(across, "-n 1 --container image.sif", ["cat", "/etc/marker"]).lines == ["inside"]


def test_the_doctor_tries_apptainer(shell, apptainer):
    line = (f"PATH=$PATH:{apptainer['PATH']} RAMIFY_CONTAINER_RUNTIME={{}} "
            "ramify doctor --program true")
    assert shell(line.format("apptainer"))[0].startswith("Containers can run on")
    assert shell(line.format("other"))[0].endswith("Set it to bubblewrap or apptainer.")


# Errors

@pytest.mark.parametrize("options, message", [
    ("--container ./absent", "cannot use the image './absent': No such file or directory"),
    ("--container /etc/passwd", "it is not a squashfs or SIF file"),
    ("--container cut", "cannot unpack it"),
    ("--container empty", "The image needs a /bin/sh"),
    ("--container {root} --mount /absent:/a", "cannot mount '/absent'"),
    ("--container {root} --mount /tmp:a", "must be an absolute path"),
    ("--container {root} --mount /tmp:/a:fast", "'fast' is no flag of a mount"),
    ("--mount /tmp", "Name its image with --container")])
def test_a_container_that_cannot_start_is_an_error(alone, root, image, options, message):
    (alone.cwd / "empty").mkdir()
    (alone.cwd / "cut").write_bytes(image.read_bytes()[:5000])
    output = run(alone, "-n 1 " + options.format(root=root), ["echo", "ran"], 125)
    assert message in output.message and output.lines == []


def test_a_program_of_the_host_is_not_found(alone, root):
    output = run(alone, f"-n 1 --container {root}", ["perl"], 127)
    assert "in the container's image" in output.message


def test_the_doctor_says_where_containers_can_run(tmp_path, root):
    with open_lab(2) as lab:
        lab.run(["mount", "--bind", "/dev/null", str(shutil.which("bwrap"))], "n2")
        login = Shell(lab, tmp_path, {"RAMIFY_CACHE": str(tmp_path / "cache")})
        report = login.text(f"{RAMIFY} doctor -H n1:1,n2:1 --program true")
        refusal = login.run(f"ramify run -H n1,n2 --container {root} sh -c '{WAIT}'", 125).message
    assert "Containers can run on n1." in report
    assert "Containers cannot run on n2: neither bwrap nor apptainer is on PATH." in report
    assert refusal.startswith("cannot run ranks on n2: cannot start a container of ")
