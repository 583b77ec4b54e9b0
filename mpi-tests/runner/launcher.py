"""Starts a test under a launcher, and kills the launch if it does not end in time."""

import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from .catalogue import FREE_HOST, FREE_SLOTS, Test
from .evaluation import Launch

GRACE_SECONDS = 3


@dataclass(frozen=True)
class Launcher:
    command: list[str]
    ranks: int
    timeout: float
    spawn_host: Optional[str] = None

    def run(self, test: Test, executable: Path) -> Launch:
        programs = [[str(executable), *map(self._argument, args.split())]
                    for args in test.args.split(" : ")]
        if len(programs) == 1:
            return self._launch(["-n", str(self.ranks), *programs[0]], test.input)
        first, rest = programs
        if all(Path(word).name != "srun" for word in self.command):
            return self._launch(["-n", "1", *first, ":", "-n", str(self.ranks - 1), *rest])
        # To srun, a colon separates the parts of a heterogeneous job.
        table = executable.with_suffix(".conf")
        table.write_text(f"0 {shlex.join(first)}\n1-{self.ranks - 1} {shlex.join(rest)}\n")
        return self._launch(["-n", str(self.ranks), "--multi-prog", str(table)])

    def can_start_a_shell(self) -> bool:
        return bool(self._hosts_of(self.ranks))

    def _argument(self, word: str) -> str:
        return (self.spawn_host or self._free_host()) if word == FREE_HOST else word

    def _free_host(self) -> str:
        """The last host that a larger job would use, which a spawn would not get by default."""
        used = self._hosts_of(self.ranks)
        free = self._hosts_of(self.ranks + FREE_SLOTS) - used
        return max(free or used, default=os.uname().nodename)

    def _hosts_of(self, ranks: int) -> Counter[str]:
        launch = self._launch(["-n", str(ranks), "sh", "-c", "echo host=$(uname -n)"])
        return Counter(line.partition("host=")[2] for line in launch.output.splitlines()
                       if "host=" in line and launch.status == 0)

    def _launch(self, args: list[str], input: bytes = b"") -> Launch:
        command = [*self.command, *args]
        start = time.monotonic()
        # A pipe would keep us waiting for any process that outlives the launcher.
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output,
                                       stderr=subprocess.STDOUT, start_new_session=True)
            try:
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(input, self.timeout)
                status, seconds = process.returncode, time.monotonic() - start
            finally:
                _end_group(process)
            output.seek(0)
            return Launch(command, status, output.read().decode(errors="replace"), seconds)


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    """SIGTERM comes first, because only the launcher can end its ranks on other hosts."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
