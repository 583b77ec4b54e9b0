"""Who runs Ramify: root, or an ordinary user."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import Unavailable

NOBODY = 65534


@dataclass(frozen=True)
class User:
    uid: int

    @staticmethod
    def current() -> "User":
        return User(os.geteuid())

    @staticmethod
    def root() -> "User":
        if os.geteuid() != 0:
            raise Unavailable("the tests are not run by root")
        return User(0)

    @staticmethod
    def ordinary() -> "User":
        """Whoever runs the tests, or nobody in place of root."""
        return User(os.geteuid() or NOBODY)

    def become(self) -> list[str]:
        """A prefix that runs a command as this user."""
        if self == User.current():
            return []
        return ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]

    def give(self, path: Path) -> None:
        os.chown(path, self.uid, -1)

    @contextmanager
    def directory(self) -> Iterator[Path]:
        """A temporary directory that this user owns. Only their creator can enter pytest's."""
        with tempfile.TemporaryDirectory(prefix="lab-user-") as name:
            self.give(Path(name))
            yield Path(name)
