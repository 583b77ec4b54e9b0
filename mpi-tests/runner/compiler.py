"""Builds each program once, when it is first needed."""

import shlex
import subprocess
from pathlib import Path
from typing import Optional, Union

from .catalogue import Library, Program
from .evaluation import Evaluation, Outcome

SOURCES = Path(__file__).resolve().parents[1]


class Compiler:
    def __init__(self, mpicc: list[str], cc: list[str], directory: Path) -> None:
        self._mpicc, self._cc, self._directory = mpicc, cc, directory
        self._built: dict[Program, Union[Path, Evaluation]] = {}

    def build(self, program: Program) -> Union[Path, Evaluation]:
        """The executable or, if there is none, the result of every test that needs it."""
        if program not in self._built:
            self._built[program] = self._compile(program)
        return self._built[program]

    def _compile(self, program: Program) -> Union[Path, Evaluation]:
        flags = self._flags(program.library)
        if flags is None:
            return Evaluation(Outcome.SKIPPED, f"{program.library.value} is not installed")
        compiler = self._mpicc if program.library is Library.MPI else self._cc
        source, executable = SOURCES / f"{program.name}.c", self._directory / program.name
        done = _run([*compiler, str(source), "-o", str(executable), "-pthread", *flags])
        if done.returncode == 0:
            return executable
        lines = done.stderr.splitlines() or [f"status {done.returncode}"]
        error = next((line for line in lines if "error" in line or "undefined" in line), lines[0])
        return Evaluation(Outcome.FAILED, f"{compiler[0]} cannot build {source.name}: {error}")

    def _flags(self, library: Library) -> Optional[list[str]]:
        if library is Library.PMIX:
            found = _run(["pkg-config", "--cflags", "--libs", "pmix"])
            return shlex.split(found.stdout) if found.returncode == 0 else None
        if library in (Library.PMI1, Library.PMI2):
            name = library.value.removeprefix("lib")
            found = _run([*self._cc, "-E", "-include", f"slurm/{name}.h", "-xc", "/dev/null"])
            return [f"-l{name}"] if found.returncode == 0 else None
        return []


def _run(command: list[str]) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              errors="replace")
    except OSError as error:
        return subprocess.CompletedProcess(command, 127, "", str(error))
