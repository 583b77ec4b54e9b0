"""A real systemd with logind, as process 1 of new namespaces. It runs only in test/vm's guest."""

import os
import pwd
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import Unsupported
from .cgroups import ParentCgroups, new_parent_cgroups
from .processes import Descendants, wait_until
from .programs import TOP, public_ramify
from .users import User

NAMESPACES = ["--uts", "--ipc", "--net"]

# Only logind and D-Bus start. A user's manager stops as soon as the last session is gone.
# Of what lies outside the namespaces, systemd can write only /tmp and its own cgroup.
BOOT = """
mount --bind /tmp /tmp
mount --bind /dev/null /dev/console
mount --bind -o ro /proc/sys /proc/sys
mount -o remount,bind,ro /
mount -o remount,bind,ro /sys
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs -o mode=755 tmpfs /run
umount --recursive /sys/fs/cgroup
mount -t cgroup2 cgroup2 /sys/fs/cgroup
for units in /etc/systemd/system /lib/systemd/system/*.wants /lib/systemd/system-generators; do
    mount -t tmpfs -o mode=755 tmpfs $units
done
mkdir -p /run/systemd/logind.conf.d
printf '[Login]\\nUserStopDelaySec=0\\n' >/run/systemd/logind.conf.d/lab.conf
cat >/etc/systemd/system/systemd-logind.service <<END
[Unit]
Requires=dbus.socket
After=dbus.socket
[Service]
BusName=org.freedesktop.login1
ExecStart=/lib/systemd/systemd-logind
END
mount -t tmpfs -o mode=755 tmpfs /var/lib/systemd
exec env container=lab /lib/systemd/systemd --unit=systemd-logind.service
"""


@dataclass(frozen=True)
class LoginUser(User):
    """A user each of whose commands runs in a login session of its own."""

    prefix: tuple[str, ...]

    def become(self) -> list[str]:
        return list(self.prefix)


@dataclass(frozen=True)
class Systemd:
    enter: list[str]
    cgroups: ParentCgroups

    def install_units(self, variables: str) -> None:
        """Installs Ramify as its packages do, and gives its services these variables."""
        subprocess.check_call([*self.enter, "sh", "-ec", f"""
            mount -t tmpfs -o mode=755 tmpfs /usr/local/bin
            ln -s {public_ramify()} /usr/local/bin/ramify
            for unit in system/ramify@.service user/ramify.service; do
                mkdir -p /run/systemd/$unit.d
                cp {TOP}/scripts/systemd/${{unit#*/}} /run/systemd/$unit
                printf '[Service]\\nEnvironment={variables}\\n' >/run/systemd/$unit.d/lab.conf
            done
            systemctl daemon-reload"""])

    @contextmanager
    def login(self, name: str) -> Iterator[tuple[User, Path]]:
        """The user, and a directory with the cluster's state."""
        uid = pwd.getpwnam(name).pw_uid
        with User(uid).directory() as cwd:
            script = (f"cd {cwd}; export RAMIFY_CLUSTER={cwd}/state "
                      f'PATH={public_ramify().parent}:$PATH; exec "$@"')
            runuser = ["/sbin/runuser", "--login", "--shell", "/bin/sh", "--command", script]
            yield LoginUser(uid, (*self.enter, *runuser, "--", name, "sh")), cwd


@contextmanager
def booted_systemd() -> Iterator[Systemd]:
    if "RAMIFY_VM" not in os.environ or not Path("/lib/systemd/systemd-logind").exists():
        raise Unsupported("systemd is started only by ./dev vm, and only if it is installed")
    processes = Descendants()
    with new_parent_cgroups() as parents:
        assert parents.v2
        init = subprocess.Popen(["unshare", "--pid", "--fork", "--kill-child", "--mount-proc",
                                 *NAMESPACES,
                                 *parents.enter(), "unshare", "--cgroup", "sh", "-ec", BOOT])
        try:
            wait_until(lambda: bool(processes.named("systemd")) or init.poll() is not None)
            pid = processes.named("systemd")[0].pid
            enter = ["nsenter", f"--target={pid}", "--mount", "--pid", "--cgroup", *NAMESPACES]
            is_up = [*enter, "systemctl", "--quiet", "is-active", "systemd-logind"]
            wait_until(lambda: subprocess.run(is_up, stderr=subprocess.DEVNULL).returncode == 0
                       or init.poll() is not None)
            yield Systemd(enter, ParentCgroups(parents.v2 / "init.scope"))
        finally:
            init.kill()
            init.wait()
