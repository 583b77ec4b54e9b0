"""The tests: which program runs with which arguments, and how it must end."""

from dataclasses import dataclass
from enum import Enum
from fnmatch import fnmatchcase

from .evaluation import Expectation, all_pass, all_print_hello, job_fails, refused

FREE_SLOTS = 4  # The most that any test spawns into.
FREE_HOST = "{host}"  # Replaced by the name of a host with a free slot.
ABORT_CODE = 7
INPUT_LINES = 2000


class Library(Enum):
    NONE = "none"
    MPI = "MPI"
    PMI1 = "libpmi"
    PMI2 = "libpmi2"
    PMIX = "PMIx"


@dataclass(frozen=True)
class Program:
    name: str
    library: Library


@dataclass(frozen=True)
class Test:
    name: str
    program: Program
    args: str = ""  # Two sets around " : " make two programs, the first with one rank.
    expectation: Expectation = all_pass()
    input: bytes = b""


def _mpi(name: str) -> Program:
    return Program(name, Library.MPI)


def _cases(prefix: str, program: Program, cases: str) -> list[Test]:
    return [Test(prefix + case, program, case) for case in cases.split()]


def _mpi_tests() -> list[Test]:
    world, endings, spawn = _mpi("world"), _mpi("endings"), _mpi("spawn")
    numbers = "".join(f"{number + 1}\n" for number in range(INPUT_LINES)).encode()
    return [
        Test("mpi/hello", _mpi("hello"), expectation=all_print_hello),
        Test("mpi/ring", _mpi("ring")),
        Test("mpi/collectives", _mpi("collectives")),
        *_cases("mpi/node-", _mpi("node"), "split window"),
        *_cases("mpi/threads-", _mpi("threads"), "single funneled serialized multiple"),
        Test("mpi/programs", world, "program 0 : program 1"),
        Test("mpi/programs-appnum", world, "appnum 0 : appnum 1"),
        Test("mpi/attributes", world, "attributes"),
        Test("mpi/input", world, f"input {INPUT_LINES}", input=numbers),
        Test("mpi/abort", endings, "abort", job_fails(ABORT_CODE)),
        Test("mpi/exit-early", endings, "exit", job_fails()),
        Test("mpi/exit-before-init", endings, "before-init : wait", job_fails()),
        Test("mpi/exit-by-signal", endings, "signal", job_fails()),
        Test("mpi/spawn-plain", spawn, "plain", all_pass(3)),
        Test("mpi/spawn-multiple", spawn, "multiple", all_pass(3)),
        Test("mpi/spawn-host", spawn, f"host {FREE_HOST}", all_pass(1)),
        Test("mpi/spawn-wdir", spawn, "wdir", all_pass(1)),
        Test("mpi/spawn-universe", spawn, "universe", all_pass(3)),
        Test("mpi/spawn-nested", spawn, "nested", all_pass(2, 2)),
        Test("mpi/spawn-repeated", spawn, "repeated", all_pass(1, 1, 1, 1)),
        Test("mpi/spawn-merge", spawn, "merge", all_pass(3)),
        Test("mpi/spawn-abort", spawn, "abort", job_fails()),
        Test("mpi/spawn-missing", spawn, "missing", refused),
        Test("mpi/connect-halves", _mpi("connect"), "halves"),
        Test("mpi/connect-siblings", _mpi("connect"), "siblings", all_pass(2, 2)),
        *_cases("mpi/names-", _mpi("names"), "publish absent"),
        Test("mpi/names-spawned", _mpi("names"), "spawned", all_pass(1)),
        *_cases("mpi/sessions-", _mpi("sessions"), "world subset"),
    ]


def _pmi_level(name: str, library: Library, own_cases: str, abort: Expectation) -> list[Test]:
    program = Program(name, library)
    cases = f"job mapping limits characters overwrite absent names {own_cases}"
    return [
        *_cases(f"{name}/", program, cases),
        Test(f"{name}/spawn", program, "spawn", all_pass(3)),
        Test(f"{name}/abort", program, "abort", abort),
    ]


def _pmi_tests() -> list[Test]:
    of_pmi2 = "escapes node-attributes ring"
    return [
        *_pmi_level("pmi1", Library.NONE, "", job_fails(ABORT_CODE)),
        *_pmi_level("pmi2", Library.NONE, of_pmi2, job_fails()),  # Its abort carries no code.
        Test("pmi2/library", Program("libpmi2", Library.PMI2), "job"),
        *_pmi_level("libpmi", Library.PMI1, "clique iterate create", job_fails(ABORT_CODE)),
        *_pmi_level("libpmi2", Library.PMI2, of_pmi2, job_fails()),
    ]


def _pmix_tests() -> list[Test]:
    store, dynamic = Program("pmix_store", Library.PMIX), Program("pmix_dynamic", Library.PMIX)
    job = Program("pmix_job", Library.PMIX)
    return [
        *_cases("pmix/", job, "nodes mapping cpuset distances fabric-key queries"),
        Test("pmix/programs", job, "programs 0 : programs 1"),
        *_cases("pmix/", store, "job node limits characters overwrite refresh absent on-demand"),
        Test("pmix/subsets", store, "subsets"),
        Test("pmix/abort", store, "abort", job_fails(ABORT_CODE)),
        *_cases("pmix/", dynamic, "names waiting-lookup"),
        *_cases("pmix/", dynamic, "groups groups-local groups-info groups-fence"),
        Test("pmix/unsupported", dynamic, "unsupported"),
        Test("pmix/spawn", dynamic, "spawn", all_pass(2)),
    ]


TESTS = [*_mpi_tests(), *_pmi_tests(), *_pmix_tests()]


def matching(pattern: str) -> list[Test]:
    """A pattern is a glob for whole words of a name: mpi, spawn, pmi1/spawn, pmi?/names."""
    globs = [before + pattern.rstrip("/") + after
             for before in ("", "*[/-]") for after in ("", "[/-]*")]
    return [test for test in TESTS if any(fnmatchcase(test.name, glob) for glob in globs)]
