"""Which skips CI accepts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]

SKIPS = """
import pytest
from lab import Unavailable, Unsupported

@pytest.fixture
def gdb(): raise Unavailable("no gdb")
@pytest.fixture
def numa(): raise Unsupported("no NUMA")

def test_raises(): raise Unavailable("no gdb")
def test_calls(): pytest.skip("no gdb")
def test_fixture(gdb): pass
@pytest.mark.skipif(True, reason="no gdb")
def test_mark(): pass

def test_unsupported(): raise Unsupported("no NUMA")
def test_unsupported_fixture(numa): pass
"""


@pytest.mark.parametrize("ci, summary", [("", "7 skipped"), ("1", "2 failed, 2 skipped, 3 errors")])
def test_a_skip_fails_in_ci_unless_the_machine_is_the_cause(tmp_path, ci, summary):
    (tmp_path / "conftest.py").write_text((TESTS / "conftest.py").read_text())
    (tmp_path / "test_functions.py").write_text(SKIPS)
    (tmp_path / "test_module.py").write_text("import pytest; pytest.importorskip('no_such_module')")
    output = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors"], cwd=tmp_path,
        env=os.environ | {"RAMIFY_CI": ci, "PYTHONPATH": str(TESTS)}, capture_output=True).stdout
    assert output.decode().splitlines()[-1].startswith(f"{summary} in ")
