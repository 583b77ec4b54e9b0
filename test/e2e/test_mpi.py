"""Unmodified MPI programs, with no option that names a protocol."""

import os

import pytest
from harness import assert_hello, python, sh
from lab.programs import mpi_environment, mpi_program

# Debian's MPICH 4.0 often hangs in MPI_Finalize across hosts, under its own launcher too.
ACROSS_HOSTS = ["ompi4", "ompi5", "mpich5", "impi"]

# MPI's own traffic has to pass a firewall too. These confine it to ports that Ramify does not use.
MPI_PORTS = {
    "OMPI_MCA_btl_tcp_port_min_v4": "2000",
    "UCX_TCP_PORT_RANGE": "2000-2099",
    "FI_TCP_PORT_LOW_RANGE": "2000",
    "FI_TCP_PORT_HIGH_RANGE": "2099",
}


def hello(ramify, options, mpi, **env):
    return ramify.run(options, [mpi_program("hello", mpi)], env=mpi_environment(mpi) | env)


def inside_open_mpi(expression):
    """A rank that prints something between Open MPI's start and its end."""
    return python(f"""
        import ctypes
        mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
        mpi.MPI_Init(None, None)
        print({expression})
        mpi.MPI_Finalize()
    """)


@pytest.mark.parametrize("mpi", ["ompi4", "mpich4"])
def test_this_machine(local, mpi):
    assert_hello(hello(local, "-n 4", mpi), [4])


def test_virtual_hosts_are_separate_nodes(local):
    assert_hello(hello(local, "--virtual-hosts 3 --fanout 2 -n 5", "ompi4"), [2, 2, 1])


@pytest.mark.parametrize("mpi", ACROSS_HOSTS)
def test_three_hosts(cluster, mpi):
    assert_hello(hello(cluster, "-H n1:2,n2:3,n3:1 -n 6", mpi), [2, 3, 1])


@pytest.mark.parametrize("mpi", ACROSS_HOSTS)
def test_eight_hosts_with_fanout_two(cluster, mpi):
    assert_hello(hello(cluster, "-H n[1-8] -n 9 --fanout 2", mpi), [2] + [1] * 7)


@pytest.mark.parametrize("mpi", ACROSS_HOSTS)
def test_only_ssh_open_to_ramify(own_cluster, mpi):
    lab = own_cluster.machine
    lab.use_openssh()
    lab.firewall("tcp dport != { 22, 2000-2099 } drop")
    output = hello(own_cluster, "-v -H n[1-3]:2 --transport tcp --fanout 2", mpi, **MPI_PORTS)
    assert_hello(output, [2, 2, 2])
    assert [start.link for start in output.starts.values()] == ["pipe"] * 3


@pytest.mark.parametrize("mpi", ["ompi4", "mpich5"])
def test_cyclic_layout(cluster, mpi):
    assert hello(cluster, "-H n1,n2 -n 3 --layout cyclic", mpi).lines == [
        "rank 0 of 3, 2 on its host", "rank 1 of 3, 1 on its host", "rank 2 of 3, 2 on its host",
    ]


@pytest.mark.parametrize("library, is_ours", [
    ("/usr/lib64/libpmi.so", "yes"), ("libpmi2.so.0", "no")])
def test_intel_mpi_through_a_pmi_library(cluster, library, is_ours):
    output = hello(cluster, "-H n1:2,n2:2", "impi", I_MPI_PMI_LIBRARY=library,
                   RAMIFY_LIBPMI=is_ours)
    assert_hello(output, [2, 2])


def test_several_programs_share_one_world(local):
    program = mpi_program("hello", "ompi4")
    assert_hello(local.run("--virtual-hosts 2", [program, ":", "-n", "3", program]), [2, 2])


@pytest.mark.parametrize("mpi", ["ompi4", "mpich4"])
def test_abort_gives_its_code_and_rank(local, mpi):
    output = local.run("--virtual-hosts 1 -n 3", [mpi_program("abort", mpi)], status=7)
    assert output.message.startswith("rank 2 on v1 ")


@pytest.mark.parametrize("mpi", ["ompi4", "mpich4"])
def test_launch_inside_a_rank_is_an_independent_job(local, mpi):
    output = local.run("--virtual-hosts 2 -n 2", [
        *sh('"$0" run -n 3 "$1" && "$0" run -n 1 printenv RAMIFY_JOB >inner$RAMIFY_RANK'
            " && echo $RAMIFY_JOB >outer"),
        local.executable, mpi_program("hello", mpi),
    ])
    assert output.lines == sorted([f"rank {rank} of 3, 3 on its host" for rank in range(3)] * 2)
    assert len({(local.cwd / job).read_text() for job in ("outer", "inner0", "inner1")}) == 3


@pytest.mark.parametrize("ranks, yields", [(1, "False"), (2, "True")])
def test_mpi_yields_only_with_more_ranks_than_cpus(local, ranks, yields):
    program = inside_open_mpi("ctypes.c_bool.in_dll(mpi, 'ompi_mpi_yield_when_idle').value")
    one_cpu = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    assert local.run(f"-n {ranks}", program, under=one_cpu).lines == [yields] * ranks


def test_ranks_share_the_agents_topology(local):
    output = local.run("-n 2", inside_open_mpi("'/hwloc.sm' in open('/proc/self/maps').read()"))
    assert output.lines == ["True"] * 2


@pytest.mark.parametrize("library", ["libmpi.so.40", "libmpich.so.12"])
def test_ranks_that_each_run_alone_get_a_warning(local, library):
    step = local.start("-n 2 --input all", ["env", "-i", "PATH=/usr/bin", *python(f"""
        import ctypes, os, sys, tempfile
        # Open MPI's singletons race to make and remove the session directory that they share.
        os.environ["TMPDIR"] = tempfile.mkdtemp(dir=os.getcwd())
        os.dup2(os.open("/dev/null", os.O_WRONLY), 2)  # The library may have warnings of its own.
        mpi = ctypes.CDLL("{library}", ctypes.RTLD_GLOBAL)
        mpi.MPI_Init(None, None)
        sys.stdin.read()
        mpi.MPI_Finalize()
    """)])
    warning = step.read_message()
    assert "each of the 2 ranks runs alone, as rank 0 of 1" in warning
    assert "has dropped the PMI_* or PMIX_* variables" in warning
    assert step.finish().messages == []


@pytest.mark.parametrize("library", ["libmpi.so.40", "libmpich.so.12"])
def test_a_program_that_only_loads_mpi_gets_no_warning(local, library):
    program = python(f"import ctypes, time; ctypes.CDLL('{library}'); time.sleep(0.3)")
    assert local.run("-n 2", program).stderr == ""


def test_open_mpi_5s_errors_are_shown_although_it_gives_them_only_to_pmix(local):
    output = local.run("-n 2", [mpi_program("abort", "ompi5")], status=7)
    assert "MPI_ABORT was invoked on rank 1" in output.stderr
