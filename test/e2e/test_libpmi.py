"""Ramify's libpmi and libpmi2, as programs that were linked with Slurm's get them."""

import re
from subprocess import check_output

import pytest
from harness import Step, python, sh
from lab.cgroups import ParentCgroups
from lab.programs import PMI_LIBRARIES, RAMIFY, exchange_client, libpmi_checks

PROTOCOLS = pytest.mark.parametrize("protocol", ["pmi1", "pmi2"])
OURS = {"LD_LIBRARY_PATH": str(PMI_LIBRARIES)}
PRINT_PATH = sh('echo "[$LD_LIBRARY_PATH]"')


def exchange(protocol):
    return [exchange_client(protocol), "20", "40"]


def run_without_ramify(local, command, status=0, **variables):
    step = Step(local.machine, command, ParentCgroups(), cwd=local.cwd, env=OURS | variables)
    return step.finish(status)


@pytest.mark.parametrize("name", ["libpmi.so.0", "libpmi2.so.0"])
def test_each_has_the_functions_of_slurms_and_needs_only_libc(name):
    def functions(library):
        symbols = check_output(["nm", "-D", "--defined-only", library], text=True)
        return set(re.findall(r" T (\w+)", symbols))

    slurms = check_output(["cc", f"-print-file-name={name}"], text=True).strip()
    assert functions(PMI_LIBRARIES / name) == functions(slurms)
    headers = check_output(["objdump", "-p", PMI_LIBRARIES / name], text=True)
    assert re.findall(r"SONAME +(\S+)", headers) == [name]
    assert all(re.match(r"libc\.|libpthread\.|ld-", needed)
               for needed in re.findall(r"NEEDED +(\S+)", headers))


@pytest.mark.parametrize(
    "case", ["no-system-calls", "own-puts", "threads", "read-only", "libpmi-limits",
             "address-space"])
def test_promise(local, case):
    local.run("-n 2", [libpmi_checks(), case])


def test_without_a_launcher_a_program_is_a_singleton(local):
    run_without_ramify(local, [libpmi_checks(), "singleton"])
    assert run_without_ramify(local, exchange("pmi1")).lines == ["verified 1 ranks"]


def test_a_task_of_another_srun_never_runs_alone_in_silence(local):
    output = run_without_ramify(local, exchange("pmi1"), 1, SLURM_STEP_NUM_TASKS="4")
    assert "is one of 4 tasks" in output.message and "--mpi=pmi2" in output.message


@PROTOCOLS
def test_a_script_runs_programs_in_turn(cluster, protocol):
    output = cluster.run("-H n1:2,n2:2", [*sh('"$@" && "$@"'), "-", *exchange(protocol)])
    assert output.lines == ["verified 4 ranks"] * 2


@PROTOCOLS
def test_they_use_the_socket_under_hydra(local, protocol):
    output = run_without_ramify(local, ["mpiexec.hydra", "-n", "3", *exchange(protocol)])
    assert output.lines == ["verified 3 ranks"]


@PROTOCOLS
def test_they_use_the_socket_if_the_memory_cannot_be_shared(local, protocol):
    output = local.run("--virtual-hosts 2 -n 4", exchange(protocol), under=["prlimit", "-f100000"])
    assert output.lines == ["verified 4 ranks"]


@PROTOCOLS
def test_they_connect_to_pmi_port(laptop, protocol):
    line = f"mpiexec.hydra -pmi-port -n 3 {exchange_client(protocol)} 20 40"
    assert laptop.run(line).lines == ["verified 3 ranks"]


def test_libpmi_works_under_mpi_none_as_slurms_does(laptop):
    line = f"srun -O -n 3 --mpi=none {exchange_client('pmi1')} 20 40"
    assert laptop.run(line).lines == ["verified 3 ranks"]


def test_a_wrapper_that_closes_the_socket_is_explained(local):
    wrapper = python("import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))")
    output = local.run("-n 1", [*wrapper, *exchange("pmi2")], status=1)
    assert "PMI_FD is 8, which is not an open socket" in output.messages[0]


@pytest.mark.parametrize("callers, setting, ranks", [
    ("", "", "{}"), ("/a:/b", "yes", "/a:/b:{}"), ("/a:", "", "/a::{}"), ("{}:/a", "", "{}:/a"),
    ("/a", "no", "/a"), ("/a:{}", "OFF", "/a:{}"), ("", "0", "")])
def test_they_come_last_in_the_library_path(local, callers, setting, ranks):
    variables = {"LD_LIBRARY_PATH": callers.format(PMI_LIBRARIES), "RAMIFY_LIBPMI": setting}
    output = local.run("-n 1", PRINT_PATH, env=variables)
    assert output.lines == [f"[{ranks.format(PMI_LIBRARIES)}]"]


@pytest.mark.parametrize("setting, ranks", [("yes", "/a:/b:{}"), ("no", "/a:/b")])
def test_a_nested_step_does_not_take_the_directory_for_the_callers(local, setting, ranks):
    inner = f"LD_LIBRARY_PATH=$LD_LIBRARY_PATH:/b RAMIFY_LIBPMI={setting} {RAMIFY} run -n 1"
    script = sh(f"{inner} printenv LD_LIBRARY_PATH")
    output = local.run("-n 1", script, env={"LD_LIBRARY_PATH": "/a"})
    assert output.lines == [ranks.format(PMI_LIBRARIES)]


def test_the_switch_leaves_a_program_with_slurms_library(local):
    script = [*sh('ldd "$1" | grep libpmi2 && exec "$@"'), "-", *exchange("pmi2")]
    output = local.run("-n 1", script, env={"RAMIFY_LIBPMI": "no"})
    assert "verified 1 ranks" in output.lines and str(PMI_LIBRARIES).encode() not in output.stdout


def test_a_bad_value_of_the_switch_is_refused(local):
    output = local.run("", ["true"], status=125, env={"RAMIFY_LIBPMI": "slurm"})
    assert "RAMIFY_LIBPMI is 'slurm'. Set it to yes or no" in output.message
