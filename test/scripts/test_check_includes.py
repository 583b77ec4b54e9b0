"""The lint that holds includes to the table of folders."""

from pathlib import Path

import check_includes
import pytest


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Checks a file whose second line includes a header; gives the status and the complaints."""
    def check(path, header):
        monkeypatch.chdir(tmp_path)
        Path(path).parent.mkdir(parents=True)
        Path(path).write_text(f"#include <vector>\n#include {header}\n")
        return check_includes.main([path]), capsys.readouterr().err
    return check


@pytest.mark.parametrize("path, header", [
    ("tree/router.cpp", '"tree/net/link.h"'),
    ("tree/net/link.cpp", '"base/os/spawn.h"'),
    ("base/error.cpp", "<fmt/format.h>"),
    ("launcher/cmd/ramify/run.cpp", '"pmi/store/store.h"'),
    ("launcher/agent/a.cpp", '"launcher/agent/wrapper/b.h"'),
    ("launcher/main.cpp", '"launcher/cmd/doctor/probes/probes.h"'),
    ("mpi-tests/pmi1_kvs.c", '"kvs_common.h"'),
    ("test/tree/link_test.cpp", '"launcher/cmd/parser.h"'),
])
def test_allowed_include_passes(check, path, header):
    assert check(path, header) == (0, "")


@pytest.mark.parametrize("path, header, complaint", [
    ("base/a.cpp", '"tree/link.h"', ":2: base/ may not use tree/"),
    ("base/a.cpp", '"base/os/spawn.h"', ":2: base/ may not use base/os/"),
    ("tree/a.cpp", "<pmi/world.h>", ":2: tree/ may not use pmi/"),
    ("pmi/a.cpp", '"tree/shape.h"', ":2: pmi/ may not use tree/"),
    ("pmi/a.cpp", '"../launcher/spec/plan.h"', ":2: pmi/ may not use launcher/spec/"),
    ("launcher/spec/a.cpp", '"launcher/step/a.h"',
     ":2: launcher/spec/ may not use launcher/step/"),
    ("launcher/agent/wrapper/a.cpp", '"../agent.h"',
     ":2: launcher/agent/wrapper/ may not use launcher/agent/"),
    ("launcher/step/a.cpp", '"test/fakes.h"', ":2: launcher/step/ may not use test/"),
    ("mpi-tests/a.c", '"base/error.h"', ":2: mpi-tests/ may not use base/"),
    ("launcher/misc/a.cpp", '"base/error.h"',
     ": launcher/misc/ is not among the folders in cmake/Folders.cmake"),
])
def test_forbidden_include_fails_and_is_named(check, path, header, complaint):
    assert check(path, header) == (1, f"{path}{complaint}\n")


@pytest.mark.parametrize("namespace, status", [
    ("ramify::pmi", 0), ("ramify::pmi::detail", 0), ("ramify::pmi::store", 1), ("ramify", 1)])
def test_a_source_is_in_the_namespace_of_its_folder(tmp_path, monkeypatch, namespace, status):
    monkeypatch.chdir(tmp_path)
    Path("pmi").mkdir()
    Path("pmi/a.h").write_text(f"namespace {namespace} {{\n}}\n")
    assert check_includes.main(["pmi/a.h"]) == status
