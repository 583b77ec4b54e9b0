"""The whole command lines of mpirun's peers, and the names under which they are installed."""

import gzip
import re
import subprocess
from pathlib import Path

import pytest

from lab.programs import peer
from option_tables import assert_all_known, table

OPEN_MPI = "/usr/bin/mpirun.openmpi --allow-run-as-root --oversubscribe"
HYDRA = "/usr/bin/mpiexec.hydra"


def output_of(*command):
    return subprocess.run(command, text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, timeout=30).stdout


def options_in(text):
    return set(re.findall(r"(?<![\w-])--?([A-Za-z][\w-]*)", text))


def headings(pattern, text):
    return options_in(" ".join(re.findall(pattern, text, re.MULTILINE)))


def open_mpi_4_options():
    help_text = output_of(*OPEN_MPI.split(), "--help", "all")
    names = headings(r"^ {0,3}(-\S+)", help_text)
    # Small container images leave the manuals out.
    if (manual := Path("/usr/share/man/man1/mpirun.openmpi.1.gz")).exists():
        names |= headings(r"^\.B +(-.*)", gzip.decompress(manual.read_bytes()).decode())
    return names


def open_mpi_5_options():
    """Its --help lists nothing, but PRRTE's help file has a table and a topic for each option."""
    text = (peer("ompi5") / "share/prte/help-prterun.txt").read_text()
    usage = text.partition("[usage]")[2].partition("\n[")[0]
    # A long name continues in the table's next row.
    usage = re.sub(r"- +\|.*\n\| (?=\w+[\w-]*\")", "-", usage)
    topics = set(re.findall(r"^\[([\w-]+)\]$", text, re.MULTILINE))
    others = {name for name in topics if name.startswith("placement")} | {
        "usage", "stream", "multiple-default-hostfiles"}
    return headings(r'^\| ("-[^|]*(?:\| "-[^|]*)?)', usage) | (topics - others)


def hydra_options(program):
    """Those of --help, and the hidden ones that still have a help text."""
    texts = re.findall(rb"[\0\n]-([a-z][\w-]+)(?: <spec>| \[<\w+>\])? ?: ", program.read_bytes())
    return headings(r"^ +(-\S+)", output_of(program, "--help")) | {name.decode() for name in texts}


PEER_OPTIONS = {
    "Open MPI 4": open_mpi_4_options,
    "Open MPI 5": open_mpi_5_options,
    "MPICH 4": lambda: hydra_options(Path(HYDRA)),
    "MPICH 5": lambda: hydra_options(peer("mpich5") / "bin/mpiexec.hydra"),
    "Intel MPI": lambda: hydra_options(peer("impi") / "bin/mpiexec.hydra"),
}


@pytest.mark.parametrize("launcher", PEER_OPTIONS)
def test_every_option_of_a_peer_is_known(launcher):
    names = PEER_OPTIONS[launcher]()
    assert len(names) > 35
    assert_all_known(f"options of {launcher}", names, table("options", "mpirun"))


@pytest.mark.parametrize("name, line", [
    ("mpirun", "-n 1 ./probe a 'b c' : -n 2 ./probe d"),
    ("mpirun", "--launch-agent orted --leave-session-attached -n 1 ./probe"),
    ("mpirun", "-n 10 --output-filename logs:nocopy true; ls logs/1; rm -r logs"),
    ("mpirun", "-n 1 --tag-output --timestamp-output echo a | tr A-Za-z0-9 x | tr -s 'x '"),
    ("mpiexec", "-print-all-exitcodes -n 2 true"),
    ("mpiexec", "-prepend-pattern '%r.%g.%p.%h> ' -n 2 echo a"),
    ("mpiexec", "-output-from 1 -l -n 3 echo a"),
    ("mpiexec", "-gpus-per-proc 2 -n 2 printenv CUDA_VISIBLE_DEVICES"),
    ("mpiexec", "-localhost localhost -disable-x -n 1 printenv GFORTRAN_UNBUFFERED_PRECONNECTED"),
])
def test_output_is_the_peers(login, name, line):
    login.write("probe", """\
        #!/bin/sh
        echo "$OMPI_NUM_APP_CTX|$OMPI_APP_CTX_NUM_PROCS|$OMPI_COMMAND|$OMPI_ARGV"
        """)
    real = f"TMPDIR=$PWD {OPEN_MPI}" if name == "mpirun" else HYDRA
    assert login.run(f"{name} {line}").lines == login.run(f"{real} {line}").lines != []


def test_detailed_tags_name_each_ranks_process(login):
    lines = login.run("mpirun -H n1,n2 --output tag-detailed sh -c 'echo $(hostname):$$'").lines
    assert len(lines) == 2
    for rank, line in enumerate(lines):
        assert re.fullmatch(rf"\[1,{rank}\]\[(n{rank + 1}:\d+)\]<stdout>: \1", line)


def test_processes_are_reported(laptop):
    *table_rows, pid = laptop.run("mpirun --output-proctable -n 1 sh -c 'echo pid $$'").lines
    assert [re.sub(r"0, \S+,", "0, host,", row) for row in table_rows] == [
        f"(rank, host, exe, pid) = (0, host, sh, {pid.split()[1]})"]
    own, reported = laptop.text("echo $$; exec mpirun --report-pid - -n 1 true").split()
    assert own == reported
    late = laptop.run("mpirun --report-state-on-timeout --timeout 3s -n 1 sleep 100", 124)
    assert re.search(r"rank 0 on \S+, process \d+, still runs", late.stderr)


def test_each_program_has_its_own_variables_and_directory(login):
    show = "sh -c 'echo $PMI_RANK $A $B'"
    assert login.run(f"A=a B=b mpiexec -hosts n1,n2 -n 1 -envlist A {show} : "
                     f"-n 1 -envnone {show} : -n 1 {show}").lines == ["0 a", "1", "2 a b"]
    login.write("where", '#!/bin/sh\n[ "$(pwd -P)" = "$OMPI_FILE_LOCATION" ] && echo session\n')
    assert login.text("mpirun -n 1 --set-cwd-to-session-dir ./where") == "session\n"


def test_several_ranks_read_the_input(login):
    assert login.run("echo a | mpiexec -hosts n1,n2,n3 -l -s 1,3-4 -n 6 cat").lines == [
        "[1] a", "[3] a", "[4] a"]


@pytest.mark.parametrize("name", ["oshrun", "shmemrun", "orterun", "prterun", "mpirun.openmpi",
                                  "mpiexec.openmpi", "mpirun.mpich", "mpiexec.mpich"])
def test_a_familys_own_name_fixes_the_dialect(login, name):
    assert "Ramify" in login.text(f"{name} --version")
    line = f"{name} -host n1,n2 -n 3 hostname"
    if name.endswith("mpich"):
        assert login.run(line).lines == ["n1", "n1", "n2"]
    else:
        assert "3 ranks do not fit" in login.run(line, 1).message


def test_messages_use_the_words_of_the_typed_command(laptop):
    assert "is no option of mpiexec" in laptop.run("mpiexec -frobnicate true", 1).message
    assert laptop.text("mpiexec --help").startswith("Usage: mpiexec ")
    assert laptop.run("mpiexec -n 1 -wdir /absent true", 125).message.endswith("with -wdir")
    assert laptop.run("mpirun -n 1 A=1 true", 127).message.endswith("use -x or -genv")
