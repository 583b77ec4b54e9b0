"""Ramify, the MPI libraries, and the programs of mpi-tests/ built against them."""

import os
import shlex
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from . import Unavailable

TOP = Path(__file__).resolve().parents[2]
RAMIFY = TOP / os.environ.get("RAMIFY_BUILD", "build") / "bin/ramify"
PMI_LIBRARIES = RAMIFY.resolve().parents[1] / "lib/ramify"
SUITE = TOP / "mpi-tests/run"
# The releases of libpmix that are tested, and the peer that holds each. Debian 12 itself has 4.2.
LIBPMIX_RELEASES = {"4.2": None, "5.0": "ompi5", "6.1": "pmix6"}

_built = tempfile.TemporaryDirectory(prefix="mpi-tests-")


@cache
def public_ramify() -> Path:
    """A copy that every user can run, wherever the build is."""
    return _publish(Path(shutil.copy(RAMIFY, _built.name)))


def peer(name: str) -> Path:
    """A conda environment that './dev peers' installs, such as ompi5."""
    directory = os.environ.get("RAMIFY_PEERS")
    if not directory or not Path(directory, name).is_dir():
        raise Unavailable(f"the conda environment {name} is not in RAMIFY_PEERS")
    return Path(directory, name).resolve()


def libpmix(release: str) -> Path:
    if name := LIBPMIX_RELEASES[release]:
        return peer(name) / "lib/libpmix.so.2"
    return Path(_pkg_config("pmix", "--variable=libdir")[0], "libpmix.so.2")


def installed(path: str, package: str) -> str:
    if not Path(path).exists():
        raise Unavailable(f"Debian's {package} is not installed")
    return path


def mpi4py_python() -> str:
    installed("/usr/lib/python3/dist-packages/mpi4py", "python3-mpi4py")
    return "/usr/bin/python3"


def mpi_compiler(mpi: str) -> list[str]:
    """A command that serves as the mpicc of Debian's ompi4 or mpich4, or of a peer."""
    if mpi in ("ompi4", "mpich4"):
        return ["mpicc.openmpi" if mpi == "ompi4" else "mpicc.mpich"]
    # The peers' wrappers want conda's compiler. Intel MPI has no headers, and shares MPICH's ABI.
    headers = _pkg_config("mpich", "--cflags") if mpi == "impi" else [f"-I{peer(mpi)}/include"]
    lib = peer(mpi) / "lib"
    return ["cc", *headers, f"-L{lib}", f"-Wl,-rpath,{lib}", "-Wl,--no-as-needed", "-lmpi"]


@cache
def sleep_when_idle() -> str:
    """The object file that makes an MPI program sleep between its polls."""
    return str(_compile("sleep_when_idle", "objects", ["-c"], directory="test/lab"))


@cache
def mpi_program(name: str, mpi: str) -> Path:
    return _compile(name, mpi, [sleep_when_idle()], mpi_compiler(mpi))


@cache
def timed_mpi_program(name: str, mpi: str) -> Path:
    """One for a benchmark, which polls as a user's program does."""
    return _compile(name, f"timed-{mpi}", [], mpi_compiler(mpi))


def mpi_environment(mpi: str) -> dict[str, str]:
    """What a library needs to find its own parts. None of it concerns the launcher."""
    if mpi == "impi":
        return {"I_MPI_ROOT": str(peer(mpi)), "FI_PROVIDER_PATH": str(peer(mpi) / "lib")}
    return {}


@cache
def kvs_client(protocol: str) -> Path:
    """The program that puts, fences and verifies a dictionary over pmi1, pmi2 or pmix."""
    flags: dict[str, list[str]] = {"pmi1": [], "pmi2": ["-lpmi2"], "pmix": _pkg_config("pmix")}
    return _compile(f"{protocol}_kvs", protocol, flags[protocol])


@cache
def exchange_client(protocol: str) -> Path:
    """The program in which every rank reads every rank's keys, linked with Slurm's library."""
    flags = {"pmi1": ["-DPMI1", "-lpmi"], "pmi2": ["-lpmi2"]}
    return _compile("exchange_all", protocol, flags[protocol])


@cache
def libpmi_checks() -> Path:
    return _compile("libpmi_checks", "pmi", [f"-I{TOP}", "-pthread", "-lpmi", "-lpmi2"],
                    directory="test/lab")


@cache
def pmix_program(name: str) -> Path:
    return _compile(name, "pmix", _pkg_config("pmix"))


@cache
def pmix_survivor() -> Path:
    return _compile("pmix_survivor", "pmix", [f"-I{TOP}", "-pthread", *_pkg_config("pmix")],
                    directory="test/lab")


@cache
def ulfm_program() -> Path:
    return _compile("ulfm", "ompi5", [f"-I{TOP}", sleep_when_idle()], mpi_compiler("ompi5"),
                    directory="test/lab")


@cache
def spawn_floor() -> Path:
    return _compile("spawn_floor", "bench", [], directory="test/bench")


@cache
def pmi_floor() -> Path:
    return _compile("pmi_floor", "bench", [f"-I{TOP}"], directory="test/bench")


@cache
def pmix_gets() -> Path:
    return _compile("pmix_gets", "bench", [f"-I{TOP}", *_pkg_config("pmix")],
                    directory="test/bench")


@cache
def faulty_open_mpi_program() -> Path:
    flags = [*_pkg_config("ompi-c"), *_pkg_config("pmix", "--cflags"), "-rdynamic"]
    return _compile("faults", "ompi4", [sleep_when_idle(), *flags])


@cache
def program_with_library() -> tuple[Path, Path]:
    """A program that waits for ever, and a library that it needs LD_LIBRARY_PATH to find."""
    program, library = Path(_built.name, "solver"), Path(_built.name, "libsolve.so")
    for source, flags in [
        ("int pause(void); int solve(void) { return pause(); }", ["-shared", "-o", str(library)]),
        ("int solve(void); int main(void) { return solve(); }",
         ["-o", str(program), f"-L{_built.name}", "-lsolve"]),
    ]:
        subprocess.run(["cc", "-fPIC", "-xc", "-", *flags], input=source.encode(), check=True)
    return _publish(program), _publish(library)


def _publish(file: Path) -> Path:
    for path in (file, file.parent):
        path.chmod(0o755)
    return file


def _pkg_config(package: str, what: str = "--cflags --libs") -> list[str]:
    return shlex.split(subprocess.check_output(["pkg-config", *what.split(), package], text=True))


def _compile(name: str, library: str, flags: list[str], compiler: list[str] = ["cc"],
             directory: str = "mpi-tests") -> Path:
    program = Path(_built.name, library, name)
    program.parent.mkdir(exist_ok=True)
    source = TOP / directory / f"{name}.c"
    subprocess.run([*compiler, "-O2", "-Wall", "-Wextra", source, "-o", program, *flags],
                   check=True)
    return _publish(program)
