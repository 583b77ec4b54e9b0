"""mpirun and mpiexec, beside the launchers whose dialects they speak."""

import pytest

from harness import assert_hello
from lab.programs import TOP, mpi_program

# Open MPI's launchers race to make and remove the session directory that they share in /tmp.
OPEN_MPI = "TMPDIR=$PWD /usr/bin/mpirun.openmpi --allow-run-as-root --mca plm_rsh_no_tree_spawn 1"
HYDRA = "/usr/bin/mpiexec.hydra"

OPEN_MPI_LINES = [
    "-np 3 --oversubscribe ./probe",
    "./probe",
    "-H n1,n2,n3 ./probe",
    "-H n1:2,n2:3 -np 4 ./probe",
    "-H n2,n1,n2 ./probe",
    "--hostfile slots ./probe",
    "--hostfile slots -n 5 ./probe",
    "--hostfile slots -n 12 --oversubscribe ./probe",
    "--hostfile slots -n 7 --map-by node ./probe",
    "--hostfile slots -n 5 --map-by slot --rank-by node ./probe",
    "--hostfile slots -n 7 --map-by node --rank-by slot ./probe",
    "--hostfile slots --map-by ppr:2:node ./probe",
    "--hostfile slots --map-by ppr:1:socket ./probe",
    "--hostfile slots -npernode 2 -np 5 ./probe",
    "--hostfile slots --pernode ./probe",
    "-machinefile names -np 4 ./probe",
    "--hostfile bare ./probe",
    "--hostfile slots -H n2:2,n3:1 ./probe",
    "--hostfile names --map-by seq -n 4 ./probe",
    "-H n1,n2 -x A=1 -x LC_ALL --mca some_setting 7 ./probe",
    "-H n1,n2 -wdir /usr $PWD/probe",
    "--hostfile slots -n 3 ./probe a : -n 4 ./probe b",
    "-n 1 -H n3 ./probe a : -n 2 -H n1:2 -x A=2 ./probe b",
    "--app programs",
    "-H n1,n2 -x A=1 -x A=2 ./probe",
    "-H n1,n2 --tune tuning ./probe",
    "--mca orte_default_hostfile slots --mca rmaps_base_mapping_policy node -n 5 ./probe",
    "-rf ranks -n 3 ./probe",
    "-H n1:2,n2:2 -n 7 --map-by node:OVERSUBSCRIBE ./probe",
]

HYDRA_LINES = [
    "-n 3 ./probe",
    "-hosts n1,n2,n3 ./probe",
    "-hosts n1,n2 -n 5 ./probe",
    "-hosts n1:2,n2:3 -n 4 ./probe",
    "-hosts n1:2,n2:1 -n 8 ./probe",
    "-hosts n1,n2,n3 -ppn 2 ./probe",
    "-hosts n1,n2 -ppn 2 -n 7 ./probe",
    "-hosts n3,n1 -n 3 ./probe",
    "-f colons ./probe",
    "-f colons -n 4 ./probe",
    "-f colons -n 11 ./probe",
    "-f colons -ppn 1 -n 5 ./probe",
    "-f bare -n 5 ./probe",
    "-machinefile colons -np 5 ./probe",
    "-f names -n 4 ./probe",
    "-hosts n1,n2 -genv A 1 -n 2 ./probe",
    "-hosts n1,n2 -genv A 1 -n 1 -env A 2 ./probe a : -n 2 ./probe b",
    "-hosts n1,n2 -n 2 -wdir /usr $PWD/probe",
    "-f colons -n 3 ./probe a : -n 4 ./probe b",
    "-f colons -configfile hydra-programs",
    "-hosts n1,n2 -l -n 3 ./probe",
    "-hosts n1,n2 -prepend-pattern '<%r> ' ./probe",
    "-hosts n1,n2 -genvlist PATH,A -n 2 ./probe",
]


@pytest.fixture
def files(login):
    login.write("slots", "n1 slots=2\nn2 slots=4\nn3 slots=3\n")
    login.write("colons", "n1:2\nn2:1\nn3:3\n")
    login.write("names", "n2\nn2\nn1\nn3\n")
    login.write("bare", "n1\nn2\n")
    login.write("programs", "-n 1 -H n2 ./probe a\n# a remark\n-n 2 -H n1:2 ./probe b\n")
    login.write("hydra-programs", "-n 1 ./probe a\n-n 3 -env A 3 ./probe b\n")
    login.write("tuning", "-x A=4\n")
    login.write("ranks", "rank 0=n2 slot=0\nrank 1=n1 slot=0\nrank 2=n3 slot=0:0\n")
    return login


def assert_alike(shell, peer, own, line, variables):
    words = " ".join(f"${name}" for name in variables.split())
    shell.write("probe", f'#!/bin/sh\necho "$(hostname) $* $A $(pwd -P) {words}"\n')
    assert shell.run(f"{own} {line}").lines == shell.run(f"{peer} {line}").lines != []


@pytest.mark.parametrize("line", OPEN_MPI_LINES)
def test_open_mpis_dialect(files, line):
    assert_alike(files, OPEN_MPI, "mpirun", line, """
        OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_RANK
        OMPI_COMM_WORLD_LOCAL_SIZE OMPI_COMM_WORLD_NODE_RANK OMPI_MCA_some_setting""")


@pytest.mark.parametrize("line", HYDRA_LINES)
def test_hydras_dialect(files, line):
    assert_alike(files, HYDRA, "mpiexec", line,
                 "PMI_RANK PMI_SIZE MPI_LOCALRANKID MPI_LOCALNRANKS LC_ALL")


@pytest.mark.parametrize("command", ["mpirun", "mpiexec"])
def test_spellings_decide_the_dialect_whatever_the_name(files, command):
    def hosts(options):
        return files.run(f"{command} {options} sh -c 'echo $PMI_RANK $(hostname)'").lines
    assert hosts("-hosts n1,n2 -n 3") == ["0 n1", "1 n2", "2 n1"]
    assert hosts("-H n1,n2 -n 3 --oversubscribe") == ["0 n1", "1 n1", "2 n2"]


def test_variables_set_options_that_are_not_given(files):
    assert files.run("OMPI_MCA_orte_default_hostfile=slots mpirun -n 3 hostname").lines == [
        "n1", "n1", "n2"]
    output = files.run("I_MPI_PERHOST=1 mpirun -hostfile bare --map-by ppr:2:node hostname")
    assert output.lines == ["n1", "n1", "n2", "n2"]


def test_hosts_share_an_output_file_without_loss(login):
    assert login.run("mpiexec -hosts n1,n2,n3,n4 -outfile-pattern out hostname; cat out").lines == [
        "n1", "n2", "n3", "n4"]


@pytest.mark.parametrize("mpi", ["ompi4", "mpich4"])
def test_hello(laptop, mpi):
    assert_hello(laptop.run(f"mpirun -np 3 {mpi_program('hello', mpi)}"), [3])


def test_tags_and_files(laptop):
    both = "sh -c 'echo out; echo err >&2'"
    tagged = laptop.run(f"mpirun -n 1 --tag-output --output-filename logs {both}")
    assert (tagged.stdout, tagged.stderr) == (b"[1,0]<stdout>:out\n", "[1,0]<stderr>:err\n")
    assert laptop.text("cat logs/1/rank.0/std{out,err}") == tagged.stdout.decode() + tagged.stderr
    assert laptop.text(f"mpiexec -n 2 -outfile-pattern o.%r {both}; grep . o.*") == (
        "o.0:out\no.1:out\n")


@pytest.mark.parametrize("options, message", [
    ("--map-bye node", "--map-bye is no option of mpirun. Did you mean --map-by?"),
    ("-H n1:2 -n 3", "3 ranks do not fit in 2 slots on 1 host. Add hosts or slots"),
    ("--map-by rack", "--map-by: 'rack' is none of slot"),
    ("--xterm 0", "--xterm: Make xterm the program"),
    ("-rf ranks", "ranks:2: write a line as 'rank 0=HOST slot=0-3'"),
    ("--app programs", "programs:1: --nq is no option"),
])
def test_refusals_name_the_option(laptop, options, message):
    laptop.write("ranks", "rank 0=localhost slot=0\r\nrank 1 localhost\r\n")
    laptop.write("programs", "--nq 1 true\n")
    assert message in laptop.run(f"mpirun {options} touch ran", 1).message
    assert not (laptop.cwd / "ran").exists()


def test_cmake_and_ctest(laptop):
    laptop.write("CMakeLists.txt", f"""
        cmake_minimum_required(VERSION 3.22)
        project(user C)
        find_package(MPI REQUIRED)
        add_executable(hello {TOP}/mpi-tests/hello.c)
        target_link_libraries(hello MPI::MPI_C)
        enable_testing()
        add_test(NAME hello COMMAND ${{MPIEXEC_EXECUTABLE}} ${{MPIEXEC_NUMPROC_FLAG}} 3
          ${{MPIEXEC_PREFLAGS}} $<TARGET_FILE:hello>)
        """)
    log = laptop.text("cmake -B b -G Ninja && ninja -C b && ctest --test-dir b -V")
    assert "/compat/mpiexec" in log and "rank 2 of 3" in log
