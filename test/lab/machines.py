"""Where a launcher runs: this machine, or the login host of a throw-away cluster."""

import os
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from . import Unavailable
from .processes import Process, descendants, wait_until
from .users import NOBODY

Command = Sequence[str | Path]

HERE = Path(__file__).resolve().parent
START_SLURM = HERE / "start-slurm"
SLURM_ENVIRONMENT = {"SLURM_CONF": "/run/lab/slurm/slurm.conf"}
NAMESPACES = ["--net", "--mount", "--uts", "--ipc", "--pid"]
# With these, a whole run of tests uses another transport, or serves PMIx in another way.
PASSED_VARIABLES = {name: os.environ[name]
                    for name in ["RAMIFY_TRANSPORT", "RAMIFY_PMIX_DATA", "RAMIFY_LIBPMIX"]
                    if name in os.environ}

TRANSPORT = PASSED_VARIABLES.get("RAMIFY_TRANSPORT", "tcp")

# The files that Open MPI, UCX, MPICH and Intel MPI make in /dev/shm during MPI_Init, and then
# unlink. A rank that is killed in between leaves one, and no launcher can tell whose it is.
MPI_INIT_FILE = re.compile(r"open_mpi\.\d+|(ucx_shm_posix_|mpich_|Intel_MPI_)\w+")


class Machine:
    """This machine. Commands get a plain environment, which keeps MPI off its network."""

    environment = {
        "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": str(Path.home()),
        "OMPI_MCA_btl_tcp_if_include": "lo",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "HYDRA_IFACE": "lo",
        "UCX_TLS": "self,sm",
    }

    def start(self, command: Command, *, cwd: Path, env: Mapping[str, str] = {},
              **options: Any) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(self._enter(command, cwd), cwd=cwd,
                                env={**self.environment, **PASSED_VARIABLES, **env}, **options)

    def temporary_files(self) -> set[Path]:
        """The files that a step might leave. None here, where other launches leave them too."""
        return set()

    def _enter(self, command: Command, cwd: Path) -> Command:
        return command


class Lab(Machine):
    """The login host of a cluster made of namespaces, from which `ssh` reaches n1, n2 and so on.

    Each host has its own network, name, IPC, /dev/shm and $TMPDIR; other files are shared.
    Nothing inside can reach the outside. Make one with `open_lab`.
    """

    environment = {
        "PATH": "/run/lab/bin:" + Machine.environment["PATH"],
        "HOME": "/run/lab/home",
    }

    def __init__(self, unshare: int, size: int) -> None:
        self.hosts = [f"n{number}" for number in range(1, size + 1)]
        self._init = Path(f"/proc/{unshare}/task/{unshare}/children").read_text().strip()
        self._original = {process.pid for process in descendants()}

    def path(self, path: str, host: str = "login") -> Path:
        """A file as a host sees it."""
        root = Path(f"/proc/{self._init}/root")
        if host != "login":
            root = root / "proc" / self._pid(host) / "root"
        return root / path.lstrip("/")

    def run(self, command: Command, host: str = "login") -> str:
        """Runs a command that must succeed, and returns its output."""
        if host != "login":
            command = ["nsenter", "-t", self._pid(host), *NAMESPACES, *command]
        return subprocess.check_output(self._enter(command, Path("/")), env=self.environment,
                                       stdin=subprocess.DEVNULL, text=True)

    def temporary_files(self) -> set[Path]:
        return {path for host in ["login", *self.hosts]
                for directory in ["/dev/shm", "/run/lab/tmp"]
                for path in self.path(directory, host).iterdir()
                if not MPI_INIT_FILE.fullmatch(path.name)}

    def uts_namespace(self) -> str:
        """The login host's, as /proc names it. It tells that host's processes from the others'."""
        return os.readlink(f"/proc/{self._init}/ns/uts")

    def unplug(self, host: str) -> None:
        """Takes a host's link down at the switch. Neither end of a connection is told."""
        self.run(["ip", "link", "set", f"to-{host}", "down"])

    def plug_in(self, host: str) -> None:
        self.run(["ip", "link", "set", f"to-{host}", "up"])

    def processes_on(self, host: str) -> list[Process]:
        """Those that have been started there since the lab was made."""
        def namespace(path: Path) -> str:
            with suppress(OSError):
                return os.readlink(path / "ns/uts")
            return ""

        own = namespace(self.path(f"/proc/{self._pid(host)}"))
        return [process for process in descendants() if process.pid not in self._original
                and namespace(Path(f"/proc/{process.pid}")) == own]

    def crash(self, host: str) -> None:
        """Cuts a host's link and ends its processes, as a power failure would."""
        self.unplug(host)
        processes = self.processes_on(host)
        self.path(f"/run/lab/hosts/{host}").unlink()
        self.hosts.remove(host)
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in processes:
                with suppress(ProcessLookupError):
                    process.signal(number)

    def use_openssh(self, default_key_exchange: bool = False) -> None:
        """Replaces the mock ssh with real clients and servers."""
        self.run([HERE / "start-openssh"])
        if not default_key_exchange:  # The default takes ten times as long.
            self.path("/run/lab/home/.ssh/config").write_text("KexAlgorithms curve25519-sha256\n")

    def give_nobody_a_login(self) -> str:
        """Lets that user log in through OpenSSH. Returns a home whose caches are per host."""
        home = "/run/lab/user"
        self.run(["sh", "-ec", f"""
            sed '/^nobody:/c nobody:*:{NOBODY}:{NOBODY}::{home}:/bin/sh' /etc/passwd >/run/passwd
            cat /run/passwd >/etc/passwd
            mkdir -p {home}/.cache
            cp -r /run/lab/home/.ssh {home}
            chown -R nobody {home}"""])
        for host in self.hosts:
            self.run(["mount", "-t", "tmpfs", "-o", f"uid={NOBODY},mode=700", "tmpfs",
                      f"{home}/.cache"], host)
        return home

    def remove_open_mpi(self, host: str) -> None:
        """Takes Debian's Open MPI away from one host."""
        self.run(["sh", "-ec", """
            mkdir -p /run/lab/usr; mount -t tmpfs tmpfs /run/lab/usr; cd /run/lab/usr
            mkdir upper work
            mount -t overlay -o lowerdir=/usr,upperdir=upper,workdir=work overlay /usr
            rm -r /usr/share/openmpi /usr/lib/*/openmpi /usr/lib/*/libmpi.so* /usr/lib/*/libopen-*
        """], host)

    def await_idle_slurm(self) -> None:
        """Slurm's salloc returns while its job is completing, and still holds its nodes."""
        squeue = ["env", f"SLURM_CONF={SLURM_ENVIRONMENT['SLURM_CONF']}", "/usr/bin/squeue", "-h"]
        wait_until(lambda: not self.run(squeue))

    def firewall(self, rule: str) -> None:
        """Applies an nftables rule, on every host, to new connections from another."""
        table = f"""table inet lab {{
            chain input {{
                type filter hook input priority 0
                iif lo accept
                ct state established,related accept
                {rule}
            }}
        }}"""
        for host in ["login", *self.hosts]:
            self.run(["nft", table], host)

    def rename(self, host: str, name: str) -> None:
        self.run(["sh", "-c", 'echo "$0" >/proc/sys/kernel/hostname', name], host)
        self.path(f"/run/lab/hosts/{name}").write_text(self._pid(host) + "\n")

    def _pid(self, host: str) -> str:
        return self.path(f"/run/lab/hosts/{host}").read_text().strip()

    def _enter(self, command: Command, cwd: Path) -> Command:
        return ["nsenter", "-t", self._init, *NAMESPACES, f"--wdns={cwd}", *command]


@contextmanager
def open_lab(size: int) -> Iterator[Lab]:
    """Makes a lab. Every process in it ends with the block, or with this process."""
    if os.geteuid() != 0:
        raise Unavailable("hosts in network namespaces need root")
    unshare = ["unshare", *NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
    probe = subprocess.run([*unshare, "true"], capture_output=True, text=True)
    if probe.returncode != 0:
        raise Unavailable(f"cannot make namespaces here: {probe.stderr.strip()}")
    with subprocess.Popen([*unshare, str(HERE / "init"), str(size)], env=Lab.environment,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        if process.stdout.readline() != b"ready\n":
            raise RuntimeError("the lab did not start")
        yield Lab(process.pid, size)
