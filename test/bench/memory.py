"""What processes hold together, with each shared page counted once."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lab import needs_true_memory_use
from lab.machines import Lab
from lab.processes import Process


def megabytes(processes: Iterable[Process]) -> float:
    """The sum of their proportional set sizes (PSS).

    That misses the pages of a memory file that nobody has mapped. So the files that they have open
    count instead of their shared mappings, if those are larger.
    """
    needs_true_memory_use()
    total, shared, files = 0, 0, {}
    for process in processes:
        with suppress(FileNotFoundError, ProcessLookupError):
            text = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            sizes = {name: int(size) * 1024 for name, size in re.findall(r"(\w+): +(\d+) kB", text)}
            total += sizes.get("Pss", 0)
            shared += sizes.get("Pss_Shmem", 0)
            files.update(_memory_files(process))
    return (total + max(sum(files.values()) - shared, 0)) / 1e6


def largest_host_megabytes(lab: Lab, processes: Iterable[Process]) -> float:
    """The login host, where the launcher runs, is left out."""
    by_host = defaultdict(list)
    for process in processes:
        with suppress(FileNotFoundError, ProcessLookupError):
            by_host[os.readlink(f"/proc/{process.pid}/ns/uts")].append(process)
    by_host.pop(lab.uts_namespace(), None)
    return max(map(megabytes, by_host.values()), default=0)


def _memory_files(process: Process) -> dict[int, int]:
    """The bytes in each, by inode."""
    files = {}
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if os.readlink(descriptor).startswith("/memfd:"):
                status = descriptor.stat()
                files[status.st_ino] = status.st_blocks * 512
    return files
