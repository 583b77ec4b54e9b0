"""Ranks run where they were asked to.

Tests that pin run in the lab, whose network namespaces hide the claims of any other job.
"""

import os
from pathlib import Path

import pytest
from harness import python, sh
from lab import Unsupported
from lab.programs import TOP, mpi_environment, mpi_program

EIGHT_GPUS = {"HWLOC_XMLFILE": str(TOP / "test/cgroup/machines/eight-gpus.xml")}
SHOW_MASK = "echo $RAMIFY_RANK $(awk '/^Cpus_allowed_list/ {print $2}' /proc/self/status)"
MASK = sh(SHOW_MASK)
MASK_THEN_WAIT = sh(f"{SHOW_MASK}; exec cat")


class TwoCores:
    """One CPU from each of two cores, to which `under` confines a launch."""

    def __init__(self, first: int, second: int) -> None:
        self.first, self.second = first, second
        self.both = f"{first}{'-' if second == first + 1 else ','}{second}"
        self.under = ["taskset", "-c", self.both]


@pytest.fixture
def two():
    cores = {Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings").read_text(): cpu
             for cpu in sorted(os.sched_getaffinity(0), reverse=True)}
    if len(cores) < 2:
        raise Unsupported("it takes two cores to tell ranks apart")
    return TwoCores(*sorted(cores.values())[:2])


def masks(lines):
    return sorted(line.split()[1] for line in lines)


@pytest.mark.parametrize("options", ["--bind core", "--bind thread", "-c 1"])
def test_each_rank_gets_a_core(cluster, two, options):
    output = cluster.run(f"-n 2 {options}", MASK, under=two.under)
    assert output.lines == [f"0 {two.first}", f"1 {two.second}"]
    assert output.stderr == ""


@pytest.mark.parametrize("options", ["-n 1", "-n 1 --bind none -c 1", "-n 1 -c 2"])
def test_a_rank_may_have_every_cpu(cluster, two, options):
    output = cluster.run(options, MASK, under=two.under)
    assert (output.lines, output.stderr) == ([f"0 {two.both}"], "")


def test_the_callers_mask_bounds_other_hosts(cluster, two):
    output = cluster.run("-H n1,n2 --bind socket", MASK, under=["taskset", "-c", str(two.second)])
    assert output.lines == [f"0 {two.second}", f"1 {two.second}"]


def test_lists_are_followed(cluster, two):
    output = cluster.run(f"-n 2 --bind-cpus {two.second}:{two.both}", MASK)
    assert output.lines == [f"0 {two.second}", f"1 {two.both}"]


def test_a_list_must_be_allowed(cluster, two):
    output = cluster.run(f"-H n1:2 --bind-cpus {two.first}:8191", MASK, 125, under=two.under)
    assert output.message == ("cannot run ranks on n1: rank 1 is to run on CPU 8191, but the "
                              f"allowed CPUs are {two.both}. Choose among those")
    assert output.lines == []


@pytest.mark.parametrize("hosts", ["-H n1:3,n2:4 -n 7", "--virtual-hosts 3 -n 3"])
def test_oversubscribed_ranks_are_not_pinned(cluster, two, hosts):
    output = cluster.run(f"{hosts} --bind core", MASK, under=two.under)
    assert set(masks(output.lines)) == {two.both}
    assert "is not pinned, nor is any rank there" in output.message
    assert "have room for 2 such ranks" in output.message


@pytest.mark.parametrize("unit", ["core", "socket"])
def test_virtual_hosts_are_kept_apart(cluster, two, unit):
    step = cluster.start(f"--virtual-hosts 2 --input all --bind {unit}", MASK_THEN_WAIT,
                         under=two.under)
    assert masks(step.read_lines(2)) == sorted([str(two.first), str(two.second)])
    assert step.finish().stderr == ""


def test_jobs_are_kept_apart_while_they_run(cluster, two):
    def run(options):
        return cluster.run(options, MASK, under=two.under)

    first_job = cluster.start("--bind core", MASK_THEN_WAIT, under=two.under)
    assert first_job.read_lines(1) == [f"0 {two.first}"]
    assert run("--bind core").lines == [f"0 {two.second}"]
    assert run(f"--bind-cpus {two.first}").lines == [f"0 {two.first}"]
    crowded = run("-n 2 --bind core")
    assert masks(crowded.lines) == [two.both] * 2
    assert "other ranks hold too many of the cores" in crowded.message
    first_job.finish()
    assert run("--bind core").lines == [f"0 {two.first}"]


def test_of_jobs_that_start_together_one_gets_all_it_needs(cluster, two):
    # They start from one shell, since the harness follows only one launch at a time.
    job = f"{cluster.executable} run -c 2 --show-binding sh -c 'echo up; cat' <&3"
    step = cluster.start("--input all", sh(f"exec 3<&0; {job} & {job} & {job} & wait"),
                         under=two.under)
    assert step.read_lines(3) == ["up"] * 3
    maps = step.finish().stderr
    assert (maps.count(f"rank 0: CPUs {two.both}"), maps.count("rank 0: not pinned")) == (1, 2)


def test_a_job_that_never_ends_its_turn_only_delays_others(cluster, two):
    stuck = python("""
        import socket, subprocess, sys
        with socket.socket(socket.AF_UNIX) as turn:
            turn.bind("\\0ramify/cpu/turn")
            turn.listen()
            sys.exit(subprocess.call(sys.argv[1:]))
    """)
    assert cluster.run("--bind core", MASK, under=[*two.under, *stuck]).lines == [f"0 {two.first}"]


@pytest.mark.parametrize("option, policy", [
    ("none", "default"), ("local", "bind"), ("preferred", "prefer"), ("interleave", "interleave")])
def test_memory_policy(cluster, option, policy):
    if not Path("/proc/self/numa_maps").exists():
        raise Unsupported("the kernel has no NUMA")
    output = cluster.run(f"--bind core --mem-bind {option}", sh("head -1 /proc/self/numa_maps"))
    if "the kernel refuses memory policies" in output.stderr:
        raise Unsupported(output.message)
    assert output.lines[0].split()[1].partition(":")[0] == policy


@pytest.mark.parametrize("mpi", ["ompi4", "ompi5", "mpich5", "impi"])
def test_mpi_leaves_a_rank_where_it_is(cluster, two, mpi):
    rank = python("""
        import ctypes, os, re, subprocess, sys
        libraries = subprocess.check_output(["ldd", sys.argv[1]], text=True)
        mpi = ctypes.CDLL(re.search(r"/\\S+/libmpi\\.so\\S*", libraries)[0], ctypes.RTLD_GLOBAL)
        mpi.MPI_Init(None, None)
        print(os.environ["RAMIFY_RANK"], *sorted(os.sched_getaffinity(0)))
        mpi.MPI_Finalize()
    """)
    output = cluster.run(f"-n 2 --bind-cpus {two.both}:{two.first}",
                         [*rank, mpi_program("hello", mpi)],
                         env=mpi_environment(mpi) | {"OMPI_MCA_hwloc_base_binding_policy": "core"})
    assert output.lines == [f"0 {two.first} {two.second}", f"1 {two.first}"]


def test_gpus_of_a_described_machine(cluster):
    show = sh("echo $RAMIFY_RANK $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER")
    output = cluster.run("-H n1:2 --bind socket --gpus-per-rank 2", show, env=EIGHT_GPUS)
    assert output.lines == ["0 0,1 PCI_BUS_ID", "1 4,5 PCI_BUS_ID"]
    assert "is not really bound" in output.message


def test_virtual_hosts_divide_the_callers_gpus(local):
    output = local.run("--virtual-hosts 2 --gpus-per-rank 1 -x CUDA_VISIBLE_DEVICES=GPU-b,GPU-a",
                       sh("echo $RAMIFY_RANK $CUDA_VISIBLE_DEVICES"), env=EIGHT_GPUS)
    assert (output.lines, output.stderr) == (["0 GPU-b", "1 GPU-a"], "")


@pytest.mark.parametrize("hosts", [1, 2])
def test_each_program_gets_gpus_from_its_own_list(local, hosts):
    show = sh("echo $RAMIFY_RANK $CUDA_VISIBLE_DEVICES")
    output = local.run(f"--virtual-hosts {hosts} --gpus-per-rank 1 -n 2",
                       [*show, ":", "-n", "2", "-x", "CUDA_VISIBLE_DEVICES=7,6", *show],
                       env=EIGHT_GPUS)
    assert output.lines == ["0 0", "1 1", "2 7", "3 6"]


def test_too_few_gpus(cluster):
    output = cluster.run("-H n1:3 --gpus-per-rank 3", ["true"], 125, env=EIGHT_GPUS)
    assert output.message.startswith("cannot run ranks on n1: it takes 9 GPUs")


def test_the_map_of_each_host(cluster):
    output = cluster.run("-H n1:2,n2:1 -c 4 --show-binding", ["true"],
                         env={"HWLOC_SYNTHETIC": "pack:2 core:2 pu:2"})
    assert output.stdout == b""
    assert ("ramify: n1: 2 sockets, 1 NUMA node, 4 cores, 8 CPUs\n"
            "  socket 0  0 0\n"
            "  socket 1  1 1\n"
            "  rank 0: CPUs 0-3\n"
            "  rank 1: CPUs 4-7\n") in output.stderr
    assert "  rank 2: CPUs 0-3\n" in output.stderr


@pytest.mark.parametrize("variable, value", [
    ("HWLOC_XMLFILE", "missing.xml"), ("HWLOC_XMLFILE", __file__), ("HWLOC_SYNTHETIC", "sofa:2")],
    ids=["missing", "not-xml", "synthetic"])
def test_a_bad_description_is_named(local, variable, value):
    output = local.run("--show-binding", ["true"], 125, env={variable: value})
    assert f"{variable}='{value}'" in output.message


def test_a_bad_option_is_named(local):
    assert local.run("--bind-cpus 3-1", ["true"], 125).message == (
        "--bind-cpus: '3-1' is not a list of CPUs below 8192, such as 0-3,8")
