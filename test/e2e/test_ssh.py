"""Launches through real OpenSSH, as users and sites configure it."""

import pytest

from harness import Ramify
from lab.machines import open_lab


@pytest.fixture(scope="module")
def openssh_lab():
    with open_lab(8) as lab:
        lab.use_openssh()
        yield lab


@pytest.fixture
def ramify(openssh_lab, tmp_path):
    return Ramify(openssh_lab, tmp_path)


def configured(ramify, text):
    (ramify.cwd / "config").write_text(f"KexAlgorithms curve25519-sha256\n{text}\n")
    return {"RAMIFY_SSH": f"ssh -F {ramify.cwd}/config"}


@pytest.mark.parametrize("setting", [
    "RemoteCommand tmux attach\nRequestTTY force",
    "SessionType none",
    "StdinNull yes",
    "ForkAfterAuthentication yes",
    "PermitLocalCommand yes\nLocalCommand head -c 20",
    "LocalForward 8888 localhost:8888\nExitOnForwardFailure yes",
])
def test_settings_for_interactive_logins(ramify, setting):
    output = ramify.run("-H n1,n2", ["hostname"], env=configured(ramify, setting))
    assert output.lines == ["n1", "n2"]


def test_the_systems_ssh_does_not_load_a_modules_openssl(ramify):
    (ramify.cwd / "libcrypto.so.3").write_text("broken")
    env = {"RAMIFY_SSH": "/usr/bin/ssh", "LD_LIBRARY_PATH": str(ramify.cwd)}
    output = ramify.run("-H n1", ["printenv", "LD_LIBRARY_PATH"], env=env)
    assert output.lines[0].split(":")[0] == str(ramify.cwd)


def test_an_unknown_host_key_and_the_advice_on_it(ramify):
    env = configured(ramify, f"UserKnownHostsFile {ramify.cwd}/known")
    message = ramify.run("-H n1", ["true"], status=125, env=env).message
    assert "ssh does not know the host's key" in message
    advised = message.split("RAMIFY_SSH='")[1].rstrip("'.\n")
    assert ramify.run("-H n1", ["hostname"], env={"RAMIFY_SSH": advised}).lines == ["n1"]


def test_a_changed_host_key(ramify):
    other_key = ramify.machine.path("/run/lab/home/.ssh/id_ed25519.pub").read_text()
    (ramify.cwd / "known").write_text(f"n1 {other_key}")
    env = configured(ramify, f"UserKnownHostsFile {ramify.cwd}/known")
    assert "not the one on record" in ramify.run("-H n1", ["true"], status=125, env=env).message


def test_a_jump_host_that_takes_few_logins_at_once(ramify):
    ramify.machine.run(["/usr/sbin/sshd", "-4", "-p", "2222", "-f", "/dev/null", "-h",
                        "/run/lab/home/.ssh/host_key", "-o", "MaxStartups=3", "-o", "PidFile=none"],
                       "n8")
    env = configured(ramify, "Host n? !n8\nProxyJump n8:2222")
    assert ramify.run("-H n[1-7]", ["hostname"], env=env).lines == [f"n{i}" for i in range(1, 8)]
