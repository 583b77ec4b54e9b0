"""A connection to an agent's port that lacks the secret is refused, and delays no launch."""

import re
import shlex
import socket
from contextlib import ExitStack, suppress
from random import Random
from threading import Thread

import pytest
from harness import assert_hello, python, sh
from lab.programs import mpi_program

AGENT = "10.77.0.1"
noise = Random(0).randbytes
HELLO = b"ramify\x01\x00" + noise(32)
WRONG_PROOF = bytes(4) + noise(16)  # All that another secret would give.

# An agent listens only until its parent has linked, so this filter behind ssh holds its reply
# until the test sends one back. Meanwhile it gives the test sockets in the lab's network.
DELAY_REPLY = python("""
    import os, socket
    test = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    test.connect("gate")
    test.send(os.read(0, 4096))  # One write, which a pipe keeps whole.
    while (request := test.recv(4096)) == b"socket":
        with socket.socket() as fresh:
            socket.send_fds(test, [b"."], [fresh.fileno()])
    os.write(1, request)
    os.execvp("cat", ["cat"])
""")


class PausedLaunch:
    """A step on n1 whose agent listens, but whose launcher has not yet got its address."""

    def __init__(self, cluster, sockets):
        self._sockets = sockets
        ssh = cluster.cwd / "gated-ssh"
        ssh.write_text(f'#!/bin/sh\nssh "$@" | {shlex.join(DELAY_REPLY)}\n')
        ssh.chmod(0o755)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(str(cluster.cwd / "gate"))
            listener.listen()
            self._step = cluster.start("-v -H n1 --transport tcp --start-timeout 3m",
                                       sh("echo running; exec cat"), env={"RAMIFY_SSH": str(ssh)})
            self._filter = sockets.enter_context(listener.accept()[0])
        self.reply = self._filter.recv(4096)
        (self.port,) = map(int, re.findall(r":(\d+) ", cluster.machine.run(["ss", "-Hltn"], "n1")))

    def socket(self):
        self._filter.send(b"socket")
        _, (fd,), _, _ = socket.recv_fds(self._filter, 1, 1)
        return self._sockets.enter_context(socket.socket(fileno=fd))

    def connect(self):
        """A connection that the agent has answered. This end stays open until the test is over."""
        connection = self.socket()
        connection.connect((AGENT, self.port))
        assert receive(connection, len(HELLO)).startswith(b"ramify")
        return connection

    def release(self):
        self._filter.send(self.reply)

    def assert_runs(self):
        assert self._step.read_lines(1) == ["running"]

    def finish(self):
        assert self._step.finish().starts == {"n1": ("the launcher", "tcp")}


@pytest.fixture
def launch(cluster):
    with ExitStack() as sockets:
        yield PausedLaunch(cluster, sockets)


def receive(connection, size):
    return connection.recv(size, socket.MSG_WAITALL)


def assert_closed(client, at_most=0):
    """Waits for the agent to close. It may send `at_most` bytes after its hello."""
    with suppress(ConnectionResetError):
        assert len(receive(client, at_most + 1)) <= at_most


def relay(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@pytest.mark.parametrize("data, answer_size", [
    pytest.param(noise(1000), 0, id="garbage"),
    pytest.param(HELLO + WRONG_PROOF, len(WRONG_PROOF), id="wrong secret"),
    pytest.param(HELLO + b"\0\0\0\1" + noise(16), len(WRONG_PROOF), id="long proof"),
])
def test_a_wrong_handshake_is_closed_at_once(launch, data, answer_size):
    client = launch.connect()
    client.sendall(data)
    assert_closed(client, answer_size)
    launch.release()
    launch.assert_runs()
    launch.finish()


@pytest.mark.parametrize("data, answer_size", [
    pytest.param(b"", 0, id="from the start"),
    pytest.param(HELLO[:10], 0, id="within the hello"),
    pytest.param(HELLO, len(WRONG_PROOF), id="after the hello"),
])
def test_a_silent_connection_is_closed_once_the_parent_has_linked(launch, data, answer_size):
    client = launch.connect()
    client.sendall(data)
    launch.release()
    launch.assert_runs()
    assert_closed(client, answer_size)
    launch.finish()


def test_idle_connections_do_not_keep_the_parent_out(launch):
    idle = [launch.connect() for _ in range(300)]
    assert_closed(idle[0])
    launch.release()
    launch.assert_runs()
    for client in idle:
        assert_closed(client)
    launch.finish()


def test_a_replay_of_the_parents_handshake_is_closed(launch):
    """The parent is led through the test, which replays its bytes before the agent has them all."""
    tap = launch.socket()
    tap.bind(("127.0.0.1", launch.port))
    tap.listen()
    client = launch.connect()
    agent = launch.socket()
    agent.connect((AGENT, launch.port))
    launch.reply = launch.reply.replace(AGENT.encode(), b"127.0.0.1")
    launch.release()

    with tap.accept()[0] as parent:
        Thread(target=relay, args=(agent, parent), daemon=True).start()
        hello = receive(parent, len(HELLO))
        agent.sendall(hello)
        proof, header = receive(parent, len(WRONG_PROOF)), receive(parent, 4)
        first_frame = header + receive(parent, int.from_bytes(header[1:], "little") + 16)

        client.sendall(hello + proof + first_frame)
        assert_closed(client, len(proof))

        agent.sendall(proof + first_frame)
        Thread(target=relay, args=(parent, agent), daemon=True).start()
        launch.assert_runs()
        launch.finish()


@pytest.mark.parametrize("data", [
    pytest.param(b"", id="from the start"),
    pytest.param(bytes(5), id="within the header"),
    pytest.param(bytes(8) + (100).to_bytes(8, "little") + bytes(50), id="within the message"),
])
def test_silence_on_the_pmix_port_delays_no_rank(local, data):
    step = local.start("-n 1 --timeout 30s", [
        *sh('echo "${PMIX_SERVER_URI4##*:}"; read go; exec "$0"'), mpi_program("hello", "ompi4")])
    port, = step.read_lines(1)
    with ExitStack() as clients:
        for _ in range(20):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", int(port))))
            client.sendall(data)
        assert_hello(step.finish(input=b"go\n"), [1])
