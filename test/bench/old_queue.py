"""Writes a year of ended jobs into a database of format 2, far faster than they could be run."""

import getpass
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

RARITY = 10_000  # One job in so many is named 'rare', and has failed.
YEAR_MS = 365 * 24 * 3600 * 1000

SCHEMA = """
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA application_id = 0x52616d69;
    PRAGMA user_version = 2;
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY, script INTEGER, token BLOB, ended INTEGER, record BLOB);
    CREATE INDEX live_jobs ON jobs (script) WHERE NOT ended;
    CREATE INDEX tokens ON jobs (token);
    CREATE TABLE scripts (id INTEGER PRIMARY KEY, record BLOB);
    CREATE TABLE events (job INTEGER, time INTEGER, step BLOB, text BLOB);
    CREATE INDEX events_by_job ON events (job);
    CREATE TABLE steps (job INTEGER, number INTEGER, record BLOB, PRIMARY KEY (job, number));
    CREATE TABLE nodes (name BLOB PRIMARY KEY, record BLOB);
    CREATE TABLE reservations (record BLOB);
"""


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def message(fields: dict[int, int | bytes]) -> bytes:
    """A protobuf encoding. The numbers below are those of launcher/spec/job.proto."""
    return b"".join(varint(number << 3) + varint(value) if isinstance(value, int)
                    else varint(number << 3 | 2) + varint(len(value)) + value
                    for number, value in fields.items())


def rows(count: int) -> Iterator[tuple[int, int, bytes, bytes]]:
    node = message({1: b"n1", 2: 1, 3: message({1: bytes([0, 1])})})
    shared = message({4: f"{getpass.getuser()}@login".encode(), 5: 1, 6: message({5: 1}), 12: 3,
                      17: b"all", 19: node, 27: message({4: b"job.sh", 5: b"/home/work"}), 28: 1})
    common = shared + message({2: b"common", 23: message({6: 1})})
    rare = shared + message({2: b"rare", 23: message({1: 1, 2: 1, 4: 1, 6: 4})})
    first = int(time.time() * 1000) - YEAR_MS - 3600_000
    for job in range(1, count + 1):
        token, start = b"%032x" % job, first + job * YEAR_MS // count
        own = message({1: job, 3: token, 13: start, 14: start, 16: start + 10_000})
        yield job, job, token, own + (common if job % RARITY else rare)


def write(state: Path, count: int) -> None:
    state.mkdir(mode=0o700)
    with closing(sqlite3.connect(state / "queue.db")) as database, database:
        database.executescript(SCHEMA)
        database.executemany("INSERT INTO jobs VALUES (?, ?, ?, 1, ?)", rows(count))
