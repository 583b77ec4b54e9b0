"""Lines whose output and status were recorded from Slurm, on the cluster of nodes.conf.

Those of slurm-cases.jsonl are from Slurm 22.05.
"""

import json
from pathlib import Path

import pytest

CASES = {case["name"]: case
         for file in ("slurm-cases.jsonl", "slurm-24.11-cases.jsonl")
         for case in map(json.loads, Path(__file__).with_name(file).read_text().splitlines())}


@pytest.mark.parametrize("name", CASES)
def test_as_slurm_does(queue_login, name):
    case = CASES[name]
    # Without the last word, bash would become a command that dies of a signal.
    assert queue_login.text(case["cmd"] + "\nexit", case["status"]) == case["stdout"]
