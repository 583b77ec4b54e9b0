"""Prints the settings on which a row's figures depend."""

import re
import shlex
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lab.machines import PASSED_VARIABLES, Command, Lab, Machine

from . import measure
from .launchers import CPUS, Launcher
from .rows import YIELD, Row, Work

OPEN_MPI_FILE = Path("/etc/openmpi/openmpi-mca-params.conf")
# These tell a rank who and where it is, or how it was launched. They tune nothing in it.
IDENTITY = re.compile(r"OMPI_MCA_(ess|orte|plm|rmaps|routed|initial_wdir)")


def show(machine: Machine, row: Row, sides: Sequence[tuple[Launcher, Work]]) -> None:
    work = sides[0][1]
    line("machine", f"{CPUS} CPUs{_describe_lab(machine, row) if isinstance(machine, Lab) else ''}")
    inherited = {name: value for name, value in machine.environment.items()
                 if name not in ("PATH", "HOME")}
    line("each rank", _command_line(inherited | PASSED_VARIABLES | work.env, work.program))
    if work.uses_open_mpi:
        line("Open MPI's file", "; ".join(_site_parameters()) or "sets nothing")
    for launcher, _ in sides:
        if launcher.about:
            line(launcher.name, f"{launcher.about}. {_command_line(launcher.env, [])}".rstrip(". "))
            continue
        line(launcher.name, _command_line(launcher.env, launcher.command))
        if work.uses_open_mpi:
            added = _added_parameters(machine, launcher, work)
            yields = "mpi_oversubscribe=1" in added or YIELD.items() <= work.env.items()
            line("", f"It sets OMPI_MCA_{{{', '.join(added)}}}. "
                     f"Its ranks {'yield' if yields else 'SPIN'} while they wait")


def line(subject: str, text: str) -> None:
    print(textwrap.fill(text, 100, initial_indent=f"  | {subject:<18}",
                        subsequent_indent="  |".ljust(22), break_long_words=False,
                        break_on_hyphens=False), flush=True)


def _describe_lab(lab: Lab, row: Row) -> str:
    text = ", in a lab of namespaces where /proc/kallsyms is empty"
    if not row.openssh:
        return text + (". Its ssh is a mock that costs no login" if lab.hosts else "")
    log = lab.run(["sh", "-c", "ssh -v n1 true 2>&1"])
    version, key_exchange = log.split()[0], re.findall(r"kex: algorithm: (\S+)", log)[0]
    return (f"{text}. Its ssh is {version}, with the default key exchange ({key_exchange}), "
            "Ed25519 keys, no PAM and no shared connections")


def _command_line(env: Mapping[str, str], command: Command) -> str:
    words = [Path(word).name if Path(word).is_absolute() else str(word) for word in command]
    return " ".join([*(f"{name}={value}" for name, value in env.items()), shlex.join(words)])


def _site_parameters() -> list[str]:
    lines = OPEN_MPI_FILE.read_text().splitlines() if OPEN_MPI_FILE.exists() else []
    return [text for text in lines if text.strip() and not text.startswith("#")]


def _added_parameters(machine: Machine, launcher: Launcher, work: Work) -> list[str]:
    """Asks the ranks what their launcher has set by itself."""
    printed = measure.output(machine, launcher, replace(work, program=["env"], is_done=bool))
    added = set()
    for name, value in re.findall(r"^(OMPI_MCA_\w+)=(.*)$", printed, re.MULTILINE):
        if name not in work.env and not IDENTITY.match(name):
            added.add(f"{name.removeprefix('OMPI_MCA_')}={'DIR' if '/' in value else value}")
    return sorted(added)
