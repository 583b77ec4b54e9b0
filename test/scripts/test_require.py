"""What `dev` installs or lists, on made-up systems whose package manager is a stand-in."""

import shutil
import subprocess
from pathlib import Path

import pytest

REQUIRE = Path(__file__).parents[2] / "scripts/require"
DEBIAN, UBUNTU = "ID=debian", "ID=ubuntu\nID_LIKE=debian"
MINT, ROCKY = 'ID=linuxmint\nID_LIKE="ubuntu debian"', 'ID="rocky"\nID_LIKE="rhel centos fedora"'


class System:
    """This machine under another name. Programs in its folder hide the real ones."""

    def __init__(self, folder, os_release):
        self.folder = folder
        (folder / "os-release").write_text(os_release + "\n")
        script = REQUIRE.read_text().replace("/etc/os-release", f"{folder}/os-release")
        (folder / "require").write_text(script)
        self.program("sudo", '"$@"')
        self.program("dpkg-query", "exit 1")
        self.program("install-packages", f'cd {folder}; echo "$@" >installed; rm -f cmake c++')

    def program(self, name, script):
        (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / name).chmod(0o755)

    def lacks_a_new_cmake_and_compiler(self):
        self.program("cmake", "echo cmake version 3.9.6")
        self.program("c++", 'exec /usr/bin/g++ -U__GNUC__ -D__GNUC__=8 "$@"')

    def require(self):
        return subprocess.run([shutil.which("bash"), self.folder / "require", "build"], text=True,
                              capture_output=True, env={"PATH": f"{self.folder}:/usr/bin:/bin"})

    @property
    def installed(self):
        return "".join(file.read_text() for file in self.folder.glob("installed")).split()


@pytest.mark.parametrize("os_release", [DEBIAN, UBUNTU, MINT])
def test_debian_and_its_kin_get_what_is_missing(tmp_path, os_release):
    system = System(tmp_path, os_release)
    system.lacks_a_new_cmake_and_compiler()
    assert system.require().returncode == 0
    assert system.installed == ["g++", "cmake"]


def test_elsewhere_all_that_is_missing_is_listed(tmp_path):
    system = System(tmp_path, ROCKY)
    system.lacks_a_new_cmake_and_compiler()
    result = system.require()
    assert (result.returncode, system.installed) == (1, [])
    assert all(text in result.stderr for text in ["GCC 12", "gcc-toolset-12", "CMake 3.22"])
    assert "Ninja" not in result.stderr


@pytest.mark.parametrize("os_release", [DEBIAN, ROCKY])
def test_nothing_happens_if_nothing_is_missing(tmp_path, os_release):
    system = System(tmp_path, os_release)
    result = system.require()
    assert (result.returncode, result.stderr, system.installed) == (0, "", [])


def test_a_libpmix_that_is_installed_but_too_old(tmp_path):
    system = System(tmp_path, UBUNTU)
    system.program("dpkg-query", "echo installed")
    system.program("pkg-config", f'PKG_CONFIG_PATH={tmp_path} exec /usr/bin/pkg-config "$@"')
    (tmp_path / "pmix.pc").write_text("Name: pmix\nDescription:\nVersion: 4.1.2\n")
    result = system.require()
    assert (result.returncode, system.installed) == (1, [])
    assert "libpmix 4.2 or later" in result.stderr and "PKG_CONFIG_PATH" in result.stderr
