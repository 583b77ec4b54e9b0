"""Lets a test send each rank's requests on the rank's real PMI socket."""

import socket

from harness import Output, Ramify, python

Fields = dict[str, str]

# A rank that passes its PMI socket to the test, and exits when the test closes their connection.
PASS_SOCKET = python("""
    import os, socket, sys
    test = socket.socket(socket.AF_UNIX)
    test.connect(bytes.fromhex(sys.argv[1]))
    socket.send_fds(test, [os.environb[b"PMI_RANK"]], [int(os.environ["PMI_FD"])])
    test.recv(1)
""")


class Pmi1:
    """One rank's side of a PMI-1 conversation."""

    def __init__(self, fd: int) -> None:
        self._socket = socket.socket(fileno=fd)
        self._replies = self._socket.makefile("rb")

    def init(self) -> Fields:
        return self.ask("cmd=init pmi_version=1 pmi_subversion=1")

    def finalize(self) -> None:
        assert self.ask("cmd=finalize")["cmd"] == "finalize_ack"

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def send(self, request: str) -> None:
        self.write(f"{request}\n".encode())

    def receive(self) -> Fields:
        return _fields(self._replies.readline().decode().split())

    def ask(self, request: str) -> Fields:
        self.send(request)
        return self.receive()


class Pmi2(Pmi1):
    """One rank's side of a PMI-2 conversation, which opens with a line of PMI-1."""

    def init(self) -> Fields:
        super().send("cmd=init pmi_version=2 pmi_subversion=0")
        assert super().receive()["pmi_version"] == "2"
        return self.ask("cmd=fullinit;threaded=FALSE;")

    def finalize(self) -> None:
        assert self.ask("cmd=finalize;") == {"cmd": "finalize-response", "rc": "0"}

    def send(self, request: str) -> None:
        self.write(f"{len(request):<6}{request}".encode())

    def receive(self) -> Fields:
        reply = self._replies.read(int(self._replies.read(6))).decode()
        words = reply.replace(";;", "\0").split(";")[:-1]
        return _fields([word.replace("\0", ";") for word in words])


def _fields(words: list[str]) -> Fields:
    return {name: value for name, _, value in (word.partition("=") for word in words)}


class Conversation:
    """A step with a rank for each of the protocols given, all past their `init`."""

    def __init__(self, ramify: Ramify, options: str, protocols: list[type[Pmi1]]) -> None:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind("")  # The kernel picks an abstract name.
            listener.listen()
            self._step = ramify.start(f"{options} -n {len(protocols)}",
                                      [*PASS_SOCKET, listener.getsockname().hex()])
            self._connections = [listener.accept()[0] for _ in protocols]
        passed = (socket.recv_fds(connection, 16, 1) for connection in self._connections)
        fds = {int(rank): fd for rank, (fd,), _, _ in passed}
        self.ranks = [protocol(fds[rank]) for rank, protocol in enumerate(protocols)]
        self.init_replies = [rank.init() for rank in self.ranks]

    def ask_all(self, *requests: str) -> list[Fields]:
        """Sends each rank's request before waiting for any reply, as a collective needs."""
        for rank, request in zip(self.ranks, requests, strict=True):
            rank.send(request)
        return [rank.receive() for rank in self.ranks]

    def finalize(self) -> None:
        for rank in self.ranks:
            rank.finalize()
        for connection in self._connections:
            connection.close()
        self._step.finish()

    def wait_for_failure(self, status: int) -> Output:
        """Waits for Ramify to end the step."""
        return self._step.finish(status)
