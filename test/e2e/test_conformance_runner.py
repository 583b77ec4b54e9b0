"""What mpi-tests/run makes of launchers that work, and of launchers that do not."""

import json
import signal
from xml.etree import ElementTree

import pytest
from lab.processes import Descendants, wait_until
from lab.programs import RAMIFY, SUITE

WORKING = "'ramify run --virtual-hosts 2'"
EXCUSE = "fails under its own launcher too"

# Most tests need no program, only its output: `true` replaces the compiler.
WITHOUT_PROGRAMS = f"{SUITE} -n 2 --mpicc true --cc true"
BOTH_PASS = "echo rank 0 of 2 passed on a; echo rank 1 of 2 passed on b"


def launcher(shell, name, script):
    """Writes a launcher that starts `sh` when asked to, and runs a script in place of any test."""
    shell.write(name, f'#!/bin/sh\n[ "$3" != sh ] || {{ shift 2; exec "$@"; }}\n{script}\n')
    return f"./{name}"


def rows(text):
    """Each test's result, reference, hosts and note."""
    table = text.partition("\n\n")[0].splitlines()
    assert table[0].split() == ["TEST", "RESULT", "REFERENCE", "HOSTS", "SECONDS", "NOTE"]
    return {words[0]: (*words[1:4], " ".join(words[5:])) for words in map(str.split, table[1:])}


def test_table_json_and_junit_agree(laptop):
    varying = launcher(laptop, "varying", f"""
        case $4 in
          job) {BOTH_PASS} ;;
          mapping) echo skipped: no mapping ;;
          *) printf 'check failed: rank 1: <odd> \\0\\033\\377\\n'; exit 1 ;;
        esac""")
    text = laptop.text(f"{WITHOUT_PROGRAMS} --launcher {varying} --json r.json --junit r.xml "
                       "pmi1/job pmi1/mapping pmi1/limits", status=1)
    shown = "rank 1: <odd> \ufffd\ufffd\ufffd"
    assert rows(text) == {"pmi1/job": ("passed", "-", "2", ""),
                          "pmi1/mapping": ("skipped", "-", "-", "no mapping"),
                          "pmi1/limits": ("FAILED", "-", "-", shown)}
    assert "\npmi1/limits: ./varying -n 2 " in text
    assert "\n1 passed, 1 failed, 1 skipped, 0 excused\n" in text and "--reference" in text

    report = json.loads((laptop.cwd / "r.json").read_text())
    assert (report["ok"], report["launcher"], report["ranks"]) == (False, [varying], 2)
    assert report["counts"] == {"passed": 1, "failed": 1, "skipped": 1, "excused": 0}
    assert [(test["result"], test["status"], test["hosts"]) for test in report["tests"]] == [
        ("passed", 0, ["a", "b"]), ("skipped", 0, []), ("failed", 1, [])]

    [suite] = ElementTree.parse(laptop.cwd / "r.xml").getroot()
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert [(case.get("classname"), case.get("name"), case[0].tag, case[0].get("message"))
            for case in suite] == [("pmi1", "job", "system-out", None),
                                   ("pmi1", "mapping", "skipped", "no mapping"),
                                   ("pmi1", "limits", "failure", shown)]


@pytest.mark.parametrize("test, script, note", [
    ("mpi/ring", "true", "0 ranks reported, not 2"),
    ("mpi/ring", f"{BOTH_PASS}; exit 3", "ended with status 3"),
    ("mpi/ring", "echo rank 0 of 2 passed; echo rank 0 of 2 passed",
     "the ranks report the wrong ranks or sizes"),
    ("mpi/ring", "kill -SEGV $$", "the launcher died of signal 11 (Segmentation fault)"),
    ("spawn-plain", BOTH_PASS, "0 spawned ranks reported, not 3"),
    ("mpi/abort", "exit 7", "ended with status 7 before the failing rank had printed anything"),
    ("mpi/abort", "echo provoking: it; exit 1", "ended with status 1, not with 7"),
    ("exit-early", "echo provoking: it", "ended with status 0 although a rank failed"),
])
def test_a_wrong_status_or_output_fails(laptop, test, script, note):
    wrong = launcher(laptop, "wrong", script)
    text = laptop.text(f"{WITHOUT_PROGRAMS} --launcher {wrong} {test}", status=1)
    assert [(row[0], row[3]) for row in rows(text).values()] == [("FAILED", note)]


@pytest.mark.parametrize("script, result, reference, status", [
    ("exit 2", "excused", "failed", 0),
    (BOTH_PASS, "FAILED", "passed", 1),
    ("echo skipped: why", "FAILED", "skipped", 1),
])
def test_only_a_failure_under_the_reference_excuses(laptop, script, result, reference, status):
    own = launcher(laptop, "own", script)
    text = laptop.text(
        f"{WITHOUT_PROGRAMS} --launcher false --reference {own} --junit r.xml mpi/ring", status)
    note = f"{EXCUSE}: " * (result == "excused") + "ended with status 1"
    assert rows(text) == {"mpi/ring": (result, reference, "-", note)}
    case = ElementTree.parse(laptop.cwd / "r.xml").find(".//testcase")
    assert (case[0].tag, case[0].get("message")) == ("failure" if status else "skipped", note)


def test_a_reference_that_starts_nothing_excuses_nothing(laptop):
    output = laptop.run(
        f"{WITHOUT_PROGRAMS} --launcher false --reference false --json - mpi/ring", status=1)
    assert "excuses nothing" in output.stderr
    assert json.loads(output.stdout)["ok"] is False


def test_an_mpi_that_cannot_spawn_is_excused(laptop):
    """Debian's MPICH gives up before it asks any launcher."""
    text = laptop.text(f"{SUITE} -n 2 --mpicc mpicc.mpich --launcher 'ramify run' "
                       "--reference /usr/bin/mpiexec.mpich spawn-plain")
    result, reference, _, note = rows(text)["mpi/spawn-plain"]
    assert (result, reference) == ("excused", "failed") and note.startswith(EXCUSE)


def test_another_mpis_launcher_gives_singletons(laptop):
    text = laptop.text(f"{SUITE} -n 2 --mpicc mpicc.mpich --reference /usr/bin/mpiexec.mpich hello "
                       f"--launcher 'env TMPDIR={laptop.cwd} /usr/bin/mpirun.openmpi "
                       "--allow-run-as-root --oversubscribe'", status=1)
    assert rows(text) == {
        "mpi/hello": ("FAILED", "passed", "-", "started as singletons, each rank 0 of 1")}


def test_srun_gets_several_programs_in_a_file(laptop):
    report = json.loads(laptop.text(
        f"{SUITE} -n 2 --mpicc mpicc.openmpi --launcher 'srun -O' --json - programs-appnum"))
    assert "--multi-prog" in report["tests"][0]["command"]


def test_a_launch_that_hangs_is_ended(laptop):
    processes = Descendants()
    stuck = launcher(laptop, "stuck", "sleep 1000 & exec sleep 1000")
    text = laptop.text(f"{WITHOUT_PROGRAMS} --launcher {stuck} --timeout 0.1 mpi/ring", status=1)
    assert rows(text)["mpi/ring"][3] == "timed out"
    assert all(process.ends_within(30) for process in processes)


def test_an_interrupt_ends_the_launch_and_removes_the_programs(laptop):
    processes = Descendants()
    stuck = launcher(laptop, "stuck", "exec sleep 1000")
    with laptop.start(f"exec {WITHOUT_PROGRAMS} --launcher {stuck} mpi/ring") as runner:
        wait_until(lambda: bool(processes.named("sleep")))
        runner.terminate()
        assert runner.wait() == 128 + signal.SIGTERM
    assert all(process.ends_within(30) for process in processes)
    assert [path.name for path in laptop.cwd.iterdir()] == ["stuck"]


def test_a_program_that_does_not_build_fails(laptop):
    text = laptop.text(f"{SUITE} --mpicc 'cc -nostdinc' --launcher true mpi/ring", status=1)
    result, _, _, note = rows(text)["mpi/ring"]
    assert result == "FAILED" and note.startswith("cc cannot build ring.c: ") and "mpi.h" in note


def test_tests_are_chosen_by_word(laptop):
    assert laptop.text(f"{SUITE} --list ring 'pmi?/names' --exclude pmix").split() == [
        "mpi/ring", "pmi1/names", "pmi2/names", "pmi2/ring", "libpmi2/ring"]


@pytest.mark.parametrize("arguments, error", [
    ("", "--launcher needs a command"),
    ("--launcher no-such", "--launcher: cannot run 'no-such'"),
    ("--launcher true --mpicc no-such", "--mpicc: cannot run 'no-such'"),
    ("--launcher true rung", "no test matches 'rung'"),
    ("--launcher true -n 1", "--ranks must be 2 or more"),
    ("--launcher true --timeout 0", "--timeout must be above 0"),
])
def test_misuse(laptop, arguments, error):
    assert error in laptop.run(f"{SUITE} {arguments}", status=2).stderr


def test_an_installed_copy_runs_and_stays_as_installed(laptop):
    laptop.run(f"cmake --install {RAMIFY.parents[1]} --prefix first && mv first 'the prefix'")
    installed = set(laptop.cwd.rglob("*"))
    text = laptop.text(f"""
        PATH="$PWD/the prefix/bin:/usr/bin"
        'the prefix'/share/ramify/mpi-tests/run --mpicc mpicc.openmpi --launcher {WORKING} \\
          mpi/ring pmi1/mapping""")
    assert [row[0] for row in rows(text).values()] == ["passed"] * 2
    assert set(laptop.cwd.rglob("*")) == installed
    assert laptop.cwd / "the prefix/share/man/man1/ramify-conformance.1" in installed
