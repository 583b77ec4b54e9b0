"""A cluster moves to a newly installed version while its jobs run."""

import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest
from lab import Unavailable
from lab.processes import wait_until
from lab.programs import RAMIFY
from queue_harness import finish, next_message, running, until_opened
from shell_harness import Shell

NEXT = "9.9.9"


def install(prefix, build=RAMIFY.parents[1], version=None):
    """Replaces the executable as a package manager does, and returns its path."""
    code = (build / "bin/ramify").read_bytes()
    if version:
        code = code.replace(*(f"{each}\0".encode() for each in version))
    executable, new = prefix / "bin/ramify", prefix / "bin/new"
    new.parent.mkdir(parents=True, exist_ok=True)
    new.write_bytes(code)
    new.chmod(0o755)
    new.replace(executable)
    shutil.rmtree(prefix / "compat", ignore_errors=True)
    shutil.copytree(build / "compat", prefix / "compat", symlinks=True)
    return executable


def reload(queue):
    queue.do("reload")


def restart(queue):
    queue.kill_controller(signal.SIGTERM)
    queue.do("up")


def versions(queue):
    return [node["version"] for node in queue.json("nodes")]


@pytest.fixture
def own_version(laptop):
    return laptop.text("ramify --version").split()[1]


def test_steps_work_across_an_upgrade_and_daemons_move_when_they_are_idle(local, own_version):
    prefix = local.cwd / "prefix"
    with running(replace(local, executable=install(prefix)), "NodeName=n[1-2] CPUs=2") as queue:
        daemons = queue.processes.named("ramify-node")
        step = f"{prefix}/compat/srun -o out-%j-%t sh -c 'echo $RAMIFY_HOST'"
        early = queue.submit("-w n1", f"{until_opened()}; {step}")
        queue.await_file(f"began-{early}")
        waiting = queue.start(f"run -d afterok:{early} -w n2 echo earlier launcher")
        assert "waits" in next_message(waiting)

        install(prefix, version=(own_version, NEXT))
        between = queue.submit("-w n2", step)
        queue.do(f"wait {between}")
        assert versions(queue) == [own_version] * 2

        reload(queue)
        assert versions(queue) == [own_version, NEXT]
        assert queue.do("run -N 2 printenv RAMIFY_HOST").lines == ["n1", "n2"]
        whole = queue.submit("-w n1 -N 1 -n 2", "readlink /proc/$PPID/exe")
        queue.open()
        queue.do(f"wait {early} {whole}")
        assert finish(waiting).lines == ["earlier launcher"]
        assert queue.output(whole) == f"{prefix}/bin/ramify\n"
        assert [(local.cwd / f"out-{job}-0").read_text() for job in [early, between]] == [
            "n1\n", "n2\n"]
        assert versions(queue) == [NEXT] * 2
        assert queue.processes.named("ramify-node") == daemons


def test_a_queued_job_finds_the_commands_of_a_new_prefix(local):
    old, new = local.cwd / "ramify-1", local.cwd / "ramify-2"
    with running(replace(local, executable=install(old)), "NodeName=n1 CPUs=1") as queue:
        shell = Shell(local.machine, local.cwd, {
            "RAMIFY_CLUSTER": str(queue.state), "PATH": f"{old}/compat:{old}/bin:/usr/bin:/bin"})
        shell.run("sbatch -H -o out --wrap 'srun true && command -v srun && command -v ramify'")
        queue.ramify = replace(local, executable=install(new))
        reload(queue)
        shutil.rmtree(old)
        queue.do("release 1")
        queue.do("wait 1")
        assert (local.cwd / "out").read_text() == f"{new}/compat/srun\n{new}/bin/ramify\n"


def test_a_busy_daemon_takes_up_a_new_configuration(own_cluster):
    with running(own_cluster, "NodeName=login CPUs=2") as queue:
        busy = queue.occupy("")
        (queue.cwd / "nodes.conf").write_text("NodeName=login CPUs=2 Gres=gpu:1\nNodeName=n1")
        reload(queue)
        assert queue.do("run --gpus-per-node 1 printenv CUDA_VISIBLE_DEVICES").lines == ["0"]
        # That daemon listened only on loopback, and a launcher on n1 must now reach it.
        wide = queue.submit("-N 2", "ssh n1 RAMIFY_CLUSTER=$RAMIFY_CLUSTER RAMIFY_ALLOCATION="
                            "$RAMIFY_ALLOCATION $(command -v ramify) run -N 2 hostname")
        queue.do(f"wait {wide}")
        assert sorted(queue.output(wide).split()) == ["login", "n1"]
        queue.open()
        queue.do(f"wait {busy}")


@pytest.fixture
def first_release():
    if not (build := os.environ.get("RAMIFY_FIRST_RELEASE")):
        raise Unavailable("RAMIFY_FIRST_RELEASE names no build of release 0.1.0")
    return Path(build)


@pytest.mark.first_release
@pytest.mark.parametrize("upgrade", [reload, restart])
@pytest.mark.parametrize("new_prefix", ["prefix", "other"], ids=["in_place", "beside"])
def test_a_cluster_of_the_first_release_loses_no_job(own_cluster, first_release, own_version,
                                                     upgrade, new_prefix):
    cwd = own_cluster.cwd
    old = replace(own_cluster, executable=install(cwd / "prefix", first_release))
    with running(old, "NodeName=n[1-4] CPUs=8") as queue:
        path = f"{cwd}/prefix/compat:{cwd}/prefix/bin:{old.machine.environment['PATH']}"
        shell = Shell(old.machine, cwd, {"RAMIFY_CLUSTER": str(queue.state), "PATH": path})
        shell.write("wait", f"#!/bin/sh\n{until_opened('${1:-gate}')}")
        shell.write("login", "#!/bin/bash -l\nsrun true")
        commands = []
        for job, line in enumerate([
            "sbatch -w n[1-2] --wrap 'srun ./wait && srun -o rank-%t hostname'",
            "srun -w n[1-2] ./wait",
            "salloc -w n2 sh -c './wait; srun hostname'",
            "ramify run -w n1 ./wait",
            "sbatch -W -w n2 --wrap './wait; exit 3' || test $? = 3",
            "srun -w n1 ./wait never || test $? = 143",
            "sbatch -w n3 --wrap './wait installed; srun true'",
        ], 1):
            commands.append(shell.start(line))
            queue.await_file(f"began-{job}")
        shell.run("""
            sbatch -d afterok:7 -w n3 --wrap 'srun true'
            sbatch -d afterok:1 -N 4 --exclusive --wrap 'srun hostname'
            sbatch -d afternotok:5 login
            sbatch -d afterok:1 -a 1-4%2 --wrap 'ramify run true'""")
        commands.append(shell.start("salloc -d afterok:1 true"))
        next_message(commands[-1])

        queue.ramify = replace(old, executable=install(cwd / new_prefix))
        queue.open("installed")
        shell.run("ramify wait 7 8")
        upgrade(queue)
        assert versions(queue) == ["0.1.0", "0.1.0", own_version, own_version]
        reasons = Shell(old.machine, cwd, {"RAMIFY_CLUSTER": str(queue.state)}).text("sinfo -Rho%E")
        assert reasons.startswith("upgrade pending: its daemon is of an older release")
        assert "older release" in queue.text(f"explain {queue.submit('-w n1')}")

        queue.do("cancel 6")
        assert "job 6 was cancelled by" in finish(commands.pop(5)).stderr
        queue.open()
        for command in commands:
            finish(command)
        wait_until(lambda: not queue.json("jobs"))
        states = {job["id"]: job["state"] for job in queue.json("jobs --all")}
        assert states == {**dict.fromkeys(range(1, 17), "completed"), 5: "failed", 6: "cancelled"}
        assert [(cwd / f"rank-{rank}").read_text() for rank in [0, 1]] == ["n1\n", "n2\n"]
        assert versions(queue) == [own_version] * 4
