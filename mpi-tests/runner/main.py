"""The command line, and the run from first test to last."""

import argparse
import shlex
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Optional

from . import reports
from .catalogue import FREE_SLOTS, TESTS, Library, Test, matching
from .compiler import Compiler
from .launcher import Launcher
from .reports import Attempt, Result
from .evaluation import Evaluation, Outcome, evaluate


def main() -> int:
    # The launcher has its own session, so it gets none of these. Our clean-up must end it.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    parser = _parser()
    options = parser.parse_intermixed_args()
    try:
        tests = _select(options.tests, options.exclude)
        if options.list:
            print("\n".join(test.name for test in tests))
            return 0
        _check(options, tests)
    except ValueError as error:
        parser.error(str(error))
    try:
        return _run(options, tests)
    except OSError as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Checks that an MPI library and a launcher work together.",
        epilog="example: %(prog)s --launcher 'ramify run -H n[1-4]:2' spawn pmix")
    add = parser.add_argument
    add("tests", nargs="*", metavar="TEST", help="run only tests named by this word or glob")
    add("--launcher", type=shlex.split, metavar="COMMAND",
        help="the launcher with its hosts, to which '-n RANKS PROGRAM' is added")
    add("--reference", type=shlex.split, metavar="COMMAND",
        help="the MPI's own launcher; what fails under it too is excused")
    add("--mpicc", type=shlex.split, default="mpicc", metavar="COMMAND",
        help="the MPI compiler (default: %(default)s)")
    add("--cc", type=shlex.split, default="cc", metavar="COMMAND",
        help="the compiler for the PMI tests (default: %(default)s)")
    add("-n", "--ranks", type=int, default=4,
        help=f"ranks in each test (default: %(default)s); spawn needs {FREE_SLOTS} slots more")
    add("--spawn-host", metavar="HOST", help="a host with a free slot (default: detected)")
    add("--timeout", type=float, default=60, metavar="SECONDS",
        help="for each launch (default: %(default)s)")
    add("--exclude", action="append", default=[], metavar="TEST", help="leave these tests out")
    add("--build-dir", type=Path, metavar="DIR",
        help="build and keep the programs in this directory, which all hosts must see "
             "(default: a temporary one in the working directory)")
    add("--json", type=argparse.FileType("w"), metavar="FILE", help="write JSON ('-': stdout)")
    add("--junit", type=argparse.FileType("w"), metavar="FILE", help="write JUnit XML")
    add("--list", action="store_true", help="print the tests' names, and run nothing")
    return parser


def _select(wanted: list[str], excluded: list[str]) -> list[Test]:
    for pattern in wanted + excluded:
        if not matching(pattern):
            raise ValueError(f"no test matches '{pattern}'; --list prints their names")
    chosen = {test for pattern in wanted or ["*"] for test in matching(pattern)}
    chosen -= {test for pattern in excluded for test in matching(pattern)}
    if not chosen:
        raise ValueError("--exclude leaves no test to run")
    return [test for test in TESTS if test in chosen]


def _check(options: argparse.Namespace, tests: list[Test]) -> None:
    if options.ranks < 2:
        raise ValueError("--ranks must be 2 or more: a lone rank needs no launcher")
    if not 0 < options.timeout <= 86400:
        raise ValueError("--timeout must be above 0 and at most 86400 seconds")
    commands = {"--launcher": options.launcher}
    if options.reference is not None:
        commands["--reference"] = options.reference
    for test in tests:
        if test.program.library is Library.MPI:
            commands["--mpicc"] = options.mpicc
        else:
            commands["--cc"] = options.cc
    for option, command in commands.items():
        if not command:
            raise ValueError(f"{option} needs a command")
        if not shutil.which(command[0]):
            raise ValueError(f"{option}: cannot run '{command[0]}'; give its full path")


def _run(options: argparse.Namespace, tests: list[Test]) -> int:
    common = options.ranks, options.timeout, options.spawn_host
    launcher = Launcher(options.launcher, *common)
    reference = Launcher(options.reference, *common) if options.reference else None
    table = sys.stderr if sys.stdout in (options.json, options.junit) else sys.stdout
    results = []
    with ExitStack() as stack:
        directory = options.build_dir or Path(stack.enter_context(
            tempfile.TemporaryDirectory(prefix="mpi-tests-", dir=Path.cwd())))
        directory.mkdir(parents=True, exist_ok=True)
        compiler = Compiler(options.mpicc, options.cc, directory.resolve())
        print(reports.HEADING, file=table, flush=True)
        for test in tests:
            results.append(_run_test(test, compiler, launcher, reference))
            print(reports.row(results[-1]), file=table, flush=True)
    print(reports.summary(results), file=table)

    success = _is_success(results, reference)
    if options.json:
        settings = {name: getattr(options, name)
                    for name in ("mpicc", "launcher", "reference", "ranks")}
        options.json.write(reports.as_json(results, {**settings, "ok": success}))
        options.json.flush()
    if options.junit:
        options.junit.write(reports.as_junit(results))
        options.junit.flush()
    return 0 if success else 1


def _run_test(test: Test, compiler: Compiler, launcher: Launcher,
              reference: Optional[Launcher]) -> Result:
    built = compiler.build(test.program)
    if isinstance(built, Evaluation):
        return Result(test.name, Attempt(built))
    return Result(test.name, _attempt(test, built, launcher),
                  _attempt(test, built, reference) if reference else None)


def _attempt(test: Test, executable: Path, launcher: Launcher) -> Attempt:
    launch = launcher.run(test, executable)
    return Attempt(evaluate(launch, launcher.ranks, test.expectation), launch)


def _is_success(results: list[Result], reference: Optional[Launcher]) -> bool:
    outcomes = {result.evaluation.outcome for result in results}
    if reference and Outcome.EXCUSED in outcomes and not reference.can_start_a_shell():
        print("The reference cannot even start a shell, so it excuses nothing. Check its options.",
              file=sys.stderr)
        return False
    return Outcome.FAILED not in outcomes
