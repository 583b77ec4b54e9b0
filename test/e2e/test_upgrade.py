"""What an earlier release stored opens whole.

Release 0.1.0 wrote every file in release-0.1.0/: a state directory, two event logs, and its own
answers about them. Never write them anew with a later release.
"""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from queue_harness import Queue, running

RELEASE = Path(__file__).with_name("release-0.1.0")
# The values in which that release's sacct differed from Slurm's, and Slurm's in their place.
SACCT_CORRECTIONS = [
    (r"(3\.batch.*)FAILED", r"\1CANCELLED"),
    (r"TIMEOUT\|0:15", "TIMEOUT|0:0"),
    (r"OUT_OF_MEMORY\|0:9", "OUT_OF_MEMORY|0:125"),
    (r"(CANCELLED.*None assigned)\|Unknown", r"\1|None"),
    (r"UNLIMITED(\|None assigned)", r"Partition_Limit\1"),
    (r"(\|0:0\|1)\|\d(.*None assigned)", r"\1|0\2"),  # No CPU was allocated.
    (r"(sweep.*)50M", r"\g<1>100M"),  # It asked for 50M for each of two CPUs.
]


@pytest.fixture
def upgraded(local):
    shutil.copytree(RELEASE / "state", Queue(local).state)
    with running(local) as queue:
        yield queue


def test_the_queue_gives_the_answers_that_the_release_gave(upgraded):
    for command, then in json.loads((RELEASE / "answers.json").read_text()).items():
        now = upgraded.json(command)
        assert len(now) == len(then), command
        for old, new in zip(then, now):
            assert {field: new[field] for field in old} == old, command

    then = (RELEASE / "sacct.txt").read_text()
    for wrong, right in SACCT_CORRECTIONS:
        then = re.sub(wrong, right, then)
    sacct = upgraded.ramify.executable.parents[1] / "compat/sacct"
    columns = then.splitlines()[0].replace("|", ",")
    assert subprocess.check_output(
        [sacct, "-P", "--array", "-j", "1,2,3,4,5,6,7,8,9,12", "-o", columns], text=True,
        env={"RAMIFY_CLUSTER": str(upgraded.state), "TZ": "UTC"}) == then


def test_its_pending_jobs_run_with_what_they_asked_for(upgraded):
    # The scripts of 8 and 9 check their variables, GPUs, CPUs and memory. Job 12 depends on both.
    upgraded.do("release 8 9")
    upgraded.do("wait 8 9")
    upgraded.do("wait 12", status=7)
    assert upgraded.submit("") == 13


@pytest.mark.parametrize("name", ["hello", "failed"])
def test_an_event_log_gives_the_timeline_that_the_release_drew(local, name):
    def facts(timeline):
        return re.findall(r"[\d.]+ ms|\bv\d|(?:rank|status|job) \d+|\d+ (?:ranks|hosts)", timeline)

    output = Queue(local).do("timeline", RELEASE / f"{name}.jsonl")
    assert output.stderr == ""
    assert facts(output.stdout.decode()) == facts((RELEASE / f"{name}.timeline").read_text())
