"""The libraries that the caller's variables name reach the ranks, and no process of Ramify's."""

import subprocess

import pytest
from harness import assert_hello, sh
from lab.programs import PMI_LIBRARIES, RAMIFY, libpmix, mpi_program, peer
from shell_harness import Shell

# A library that logs which program it was loaded into.
LOGGING_LIBRARY = """
    #include <stdio.h>
    #include <unistd.h>
    __attribute__((constructor)) static void log_program(void) {
      char path[4096] = "";
      FILE* log = fopen(LOG, "a");
      if (readlink("/proc/self/exe", path, sizeof path - 1) > 0) fprintf(log, "%s\\n", path);
      fclose(log);
    }"""


@pytest.fixture
def module(tmp_path):
    """The variables of a module whose libraries have the names of Ramify's."""
    directory = tmp_path / "module"
    directory.mkdir()
    subprocess.run(["cc", "-shared", "-fPIC", f'-DLOG="{tmp_path}/loaded"', "-xc", "-", "-o",
                    directory / "libwitness.so"], input=LOGGING_LIBRARY.encode(), check=True)
    for name in ["libpmix.so.2", "libhwloc.so.15", "libgcrypt.so.20", "libgpg-error.so.0",
                 "libevent_core-2.1.so.7", "libdw.so.1", "libfabric.so.1", "libudev.so.1"]:
        (directory / name).symlink_to("libwitness.so")
    return {"LD_LIBRARY_PATH": f"{directory}::/else where",
            "LD_PRELOAD": f"{directory}/libwitness.so"}


def programs_that_loaded_it(directory):
    return set((directory / "loaded").read_text().splitlines())


def exporting(variables):
    return "export " + " ".join(f"{name}='{value}'" for name, value in variables.items())


@pytest.mark.parametrize("launch", [
    "ramify run -H login,n1", "mpirun -H login,n1", "mpirun -H login,n1 --output-filename out",
    "ramify run -H login,n1 --transport ofi"])
def test_only_the_ranks_get_the_libraries(login, module, launch):
    show = "sh -c 'echo \"$LD_LIBRARY_PATH $LD_PRELOAD\"; env | grep -c ^RAMIFY_HIDDEN; true'"
    seen = login.text(f"{exporting(module)}; {launch} {show}").splitlines()
    wanted = f"{module['LD_LIBRARY_PATH']}:{PMI_LIBRARIES} {module['LD_PRELOAD']}"
    assert sorted(seen) == sorted([wanted, "0"] * 2)
    programs = programs_that_loaded_it(login.cwd)
    assert "/usr/bin/env" in programs and str(RAMIFY) not in programs


def test_a_wrapper_of_ramifys_does_not_even_map_them(laptop, module):
    laptop.run(f"{exporting(module)}; srun -o out.%t sh -c 'cat /proc/$PPID/comm /proc/$PPID/maps'")
    name, *maps = (laptop.cwd / "out.0").read_text().splitlines()
    assert name == "ramify-wrapper" and not [line for line in maps if "witness" in line]


def test_a_remote_login_that_loads_a_module(cluster, module):
    ssh = cluster.cwd / "ssh-with-module"
    ssh.write_text(f'#!/bin/sh\nhost=$1; shift; exec ssh $host "{exporting(module)};" "$@"\n')
    ssh.chmod(0o755)
    output = cluster.run("-H n1,n2", [mpi_program("hello", "ompi4")], env={"RAMIFY_SSH": str(ssh)})
    assert_hello(output, [1, 1])
    assert not (cluster.cwd / "loaded").exists()


def test_a_cluster_that_was_started_with_a_module(laptop, module):
    seen = laptop.text(f"{exporting(module)}; ramify up -- srun printenv LD_PRELOAD")
    assert module["LD_PRELOAD"] in seen.splitlines()
    assert str(RAMIFY) not in programs_that_loaded_it(laptop.cwd)


def test_a_script_whose_interpreter_is_ramify(laptop, module):
    laptop.write("script", f"#!{RAMIFY.parents[1]}/compat/mpirun /bin/echo\n")
    assert set(laptop.run(f"{exporting(module)}; ./script a").lines) == {"./script a"}


def test_open_mpi_5s_module(login):
    hello = mpi_program("hello", "ompi5")
    shell = Shell(login.machine, login.cwd, {"LD_LIBRARY_PATH": str(peer("ompi5") / "lib")})
    assert shell.text("ramify --version 2>&1").count("\n") <= 1
    assert shell.text(f"mpirun -H login:2,n1:2 {hello}").count("of 4, 2 on its host") == 4


def test_another_installations_plugins_are_for_the_ranks(local):
    prefix = libpmix("6.1").parents[1]
    foreign = {"PMIX_PREFIX": str(prefix), "PMIX_INSTALL_PREFIX": str(prefix),
               "PMIX_MCA_mca_base_component_path": f"{prefix}/lib/pmix", "PMIX_MCA_ptl": "tcp"}
    hello = f"env {' '.join('-u ' + name for name in foreign)} {mpi_program('hello', 'ompi4')}"
    output = local.run("", sh(f"{hello} && echo $PMIX_MCA_ptl && ! grep {prefix} /proc/$PPID/maps"),
                       env=foreign)
    assert output.lines == ["rank 0 of 1, 1 on its host", "tcp"]
