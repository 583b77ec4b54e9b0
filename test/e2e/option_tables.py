"""Reads a compatible command's tables, as the build prints them into its man page."""

import subprocess
from collections import Counter
from collections.abc import Iterable, Mapping

from lab.programs import RAMIFY

VERDICTS = {"Ignored": "harmless", "Refused": "refused"}


def table(kind: str, command: str) -> dict[str, str]:
    """Maps each name of the table, without its dashes, to working, harmless or refused."""
    text = subprocess.run([RAMIFY.with_name("ramify_insert_tables")], text=True, check=True,
                          input=f"; {kind} {command}\n", stdout=subprocess.PIPE).stdout
    verdicts, verdict = {}, ""
    for line in text.splitlines():
        if line.startswith("## "):
            verdict = VERDICTS.get(line.split()[-1], "working")
        elif line.startswith("*"):
            for spelling in line[1:-1].replace("\\", "").split(", "):
                verdicts[spelling.split()[0].partition("[")[0].lstrip("-")] = verdict
    return verdicts


def assert_all_known(what: str, names: Iterable[str], verdicts: Mapping[str, str]) -> None:
    """Fails on a peer's name that has no verdict. 'pytest -rP' shows the three counts."""
    names = set(names)
    assert names, f"found no {what}"
    assert sorted(names - set(verdicts)) == [], f"Ramify does not know these {what}"
    counts = Counter(verdicts[name] for name in names)
    print(f"{what}: {counts['working']} working, {counts['harmless']} harmless, "
          f"{counts['refused']} refused")
