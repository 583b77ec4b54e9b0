"""Checks that each source is in its folder's namespace, and includes only folders that it may use.

    check_includes.py FILE...    (paths from the top of the repository)
"""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

TABLE = Path(__file__).resolve().parent.parent / "cmake/Folders.cmake"
FOLDERS = TABLE.read_text().partition("set(RAMIFY_FOLDERS")[2].partition(")")[0].split()
TOPS = {folder.split("/")[0] for folder in FOLDERS} | {"mpi-tests", "test"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
NAMESPACE = re.compile(r"namespace (ramify[\w:]*) \{")


def top(path: str) -> str:
    return path.split("/")[0]


def may_use(folder: str, used: str) -> bool:
    if top(folder) in ("test", "man") or folder == used:
        return True
    if top(folder) == "mpi-tests":
        return top(used) == "mpi-tests"
    if folder == "launcher":  # It holds only main.cpp.
        return used in FOLDERS
    return used in FOLDERS[:FOLDERS.index(folder)] and (
        top(folder) == "launcher" or top(used) in ("base", top(folder)))


def namespace_of(folder: str) -> str:
    # A second namespace named `ramify` would hide the first.
    parts = folder.replace("cmd/ramify", "cmd/native").split("/")
    return "::".join(["ramify"] + [part for part in parts if part not in ("base", "launcher")])


def may_open(folder: str, namespace: str) -> bool:
    """Allows a folder's own namespace, one within it that is no folder's, and the messages'."""
    own = namespace_of(folder)
    is_inner = namespace.startswith(own + "::") and namespace not in map(namespace_of, FOLDERS)
    return is_inner or namespace in (own, "ramify::proto")


def violations(path: str) -> Iterator[str]:
    folder = posixpath.dirname(path)
    is_product = top(folder) not in ("test", "man", "mpi-tests")
    if is_product and folder not in FOLDERS and path != "launcher/main.cpp":
        yield f"{path}: {folder}/ is not among the folders in cmake/Folders.cmake"
        return
    for number, line in enumerate(Path(path).read_text().splitlines(), start=1):
        if include := INCLUDE.match(line):
            header = include[1]
            if header.startswith("../"):
                header = posixpath.join(folder, header)
            used = posixpath.dirname(posixpath.normpath(header))
            if top(used) in TOPS and not may_use(folder, used):
                yield f"{path}:{number}: {folder}/ may not use {used}/"
        elif is_product and (namespace := NAMESPACE.match(line)):
            if not may_open(folder, namespace[1]):
                yield f"{path}:{number}: the namespace of {folder}/ is {namespace_of(folder)}"


def main(paths: list[str]) -> int:
    found = [violation for path in paths for violation in violations(path)]
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
