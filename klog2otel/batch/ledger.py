"""What each destination has accepted, by content, in SQLite.

Users keep this file between releases. To change the schema, raise FORMAT_VERSION, migrate older
files in `_open`, and keep the old fixture in the tests. A table that other releases can ignore
needs no new version.
"""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from klog2otel.batch.identity import Piece, StallCopy
from klog2otel.batch.result import WorstFound
from klog2otel.errors import OutputError, cause_of
from klog2otel.records.surveys import Survey

FORMAT_VERSION = 1

_APPLICATION_ID = 0x6B326F74  # "k2ot"
_BUSY_SECONDS = 60
_KEYS_PER_QUERY = 900
_SENT = """(destination INTEGER NOT NULL, key BLOB NOT NULL, rank INTEGER NOT NULL,
    unit INTEGER NOT NULL, run INTEGER NOT NULL, PRIMARY KEY (destination, key)) WITHOUT ROWID"""
_SCHEMA = (
    """CREATE TABLE destinations (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE,
    shift_ns INTEGER)""",
    f"CREATE TABLE sent {_SENT}",
    # Only a short cut: a unit (files at one version) listed here need not be read again.
    """CREATE TABLE finished (destination INTEGER NOT NULL, unit INTEGER NOT NULL,
    incomplete_blocks INTEGER NOT NULL, skipped_lines INTEGER NOT NULL, warnings INTEGER NOT NULL,
    samples BLOB NOT NULL, PRIMARY KEY (destination, unit))""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_OPTIONAL_TABLES = {
    "surveys": "(log INTEGER PRIMARY KEY, survey BLOB NOT NULL)",
    "worst": "(destination INTEGER, unit INTEGER, found BLOB, PRIMARY KEY (destination, unit))",
    "stalls": """(destination INTEGER, end_ns INTEGER, trace_id TEXT, opener TEXT,
    requests INTEGER, unit INTEGER, PRIMARY KEY (destination, end_ns, trace_id)) WITHOUT ROWID""",
}


class Finished(NamedTuple):
    incomplete_blocks: int
    skipped_lines: int
    warnings: int
    samples: bytes
    worst: WorstFound


class Ledger:
    """One destination's part of the file. A dry run reads it, and writes to a temporary table."""

    def __init__(self, path: Path | None, destination: bytes, dry_run: bool) -> None:
        self._path, self._dry_run = path, dry_run
        self._run = time.time_ns() // 1_000_000
        self._sent_tables = ["sent", "rehearsed"] if dry_run else ["sent"]  # it writes the last
        with self._explained():
            self._db = _open(path if path and (path.exists() or not dry_run) else None)
        self._rows(f"CREATE TEMP TABLE rehearsed {_SENT}")
        for name, columns in _OPTIONAL_TABLES.items():
            if not self._rows("SELECT 1 FROM sqlite_master WHERE name = ?", name):
                self._rows(f"CREATE {'TEMP' * dry_run} TABLE IF NOT EXISTS {name} {columns}")
        self._write("INSERT OR IGNORE INTO destinations (digest) VALUES (?)", destination)
        known = self._rows("SELECT id FROM destinations WHERE digest = ?", destination)
        self._id: int = known[0][0] if known else 0

    def close(self) -> None:
        self._db.close()

    def shift_ns(self, proposed: int | None = None) -> int | None:
        """The first offset that was proposed counts, even if another import stored it."""
        if proposed is not None:
            update = "UPDATE destinations SET shift_ns = coalesce(shift_ns, ?) WHERE id = ?"
            self._write(update, proposed, self._id)
        query = "SELECT shift_ns FROM destinations WHERE id = ? AND shift_ns IS NOT NULL"
        return next((shift for (shift,) in self._rows(query, self._id)), proposed)

    def surveys(self, log: int) -> list[Survey] | None:
        rows = self._rows("SELECT survey FROM surveys WHERE log = ?", log)
        return msgspec.convert(json.loads(rows[0][0]), list[Survey]) if rows else None

    def keep_surveys(self, log: int, surveys: list[Survey]) -> None:
        # Not msgspec's JSON, since a path may be no UTF-8.
        self._keep("surveys", log, json.dumps(msgspec.to_builtins(surveys)))

    def ranks(self, keys: list[bytes], this_run_only: bool) -> dict[bytes, int]:
        found: dict[bytes, int] = {}
        ours = f"destination = {self._id}" + f" AND run = {self._run}" * this_run_only
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            where = f"{ours} AND key IN ({','.join('?' * len(some))})"
            for table in self._sent_tables:
                found.update(self._rows(f"SELECT key, rank FROM {table} WHERE {where}", *some))
        return found

    def record(self, pieces: list[Piece], unit: int) -> None:
        table, row = self._sent_tables[-1], f"({self._id}, ?, ?, {unit}, {self._run})"
        with self._transaction():
            ranks = sorted((piece.key, piece.rank) for piece in pieces)
            self._db.executemany(f"INSERT OR REPLACE INTO {table} VALUES {row}", ranks)
            for trace_id, _, end_ns, requests, _ in filter(None, (piece.stall for piece in pieces)):
                self._keep("stalls", self._id, end_ns, trace_id, requests[0], len(requests), unit)

    def cut_copy(self, stall: StallCopy, unit: int) -> str | None:
        """The id of the trace as which other files sent only a part of this stall."""
        query = """SELECT opener, requests, trace_id, unit FROM stalls
            WHERE destination = ? AND end_ns BETWEEN ? AND ? ORDER BY requests DESC"""
        overlapping = self._rows(query, self._id, stall.start_ns, stall.end_ns)
        for opener, requests, trace_id, sender in overlapping:
            if opener in stall.requests:
                return trace_id if requests < len(stall.requests) and sender != unit else None
        return None

    def finished(self, unit: int) -> Finished | None:
        query = """SELECT incomplete_blocks, skipped_lines, warnings, samples, coalesce(found, '{}')
            FROM finished LEFT JOIN worst USING (destination, unit)
            WHERE destination = ? AND unit = ?"""
        for *facts, worst in self._rows(query, self._id, unit):
            return Finished._make([*facts, msgspec.json.decode(worst, type=WorstFound)])
        return None

    def finish(self, unit: int, finished: Finished) -> None:
        *facts, worst = finished
        with self._transaction():
            self._keep("worst", self._id, unit, msgspec.json.encode(worst))
            self._keep("finished", self._id, unit, *facts)

    def forget(self, missing: Mapping[int, bytes]) -> None:
        """Forget each of these units, and whichever one first sent its missing trace."""
        units, query = set(missing), "SELECT unit FROM sent WHERE destination = ? AND key = ?"
        for key in missing.values():
            units.update(sender for (sender,) in self._rows(query, self._id, key))
        self._delete(f"destination = {self._id} AND unit IN ({','.join(map(str, units))})")

    def forget_all(self) -> None:
        self._delete(f"destination = {self._id}")
        if self._dry_run:
            self._id = 0

    def _delete(self, condition: str) -> None:
        with self._transaction():
            for table in ("sent", "finished", "stalls"):
                self._write(f"DELETE FROM {table} WHERE {condition}")

    def _keep(self, table: str, *row: object) -> None:
        self._write(f"INSERT OR REPLACE INTO {table} VALUES ({','.join('?' * len(row))})", *row)

    def _write(self, statement: str, *values: object) -> None:
        if not self._dry_run:
            self._rows(statement, *values)

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._explained():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._explained(), self._db:
            self._db.execute("BEGIN" if self._dry_run else "BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise OutputError(f"{self._path}: cannot use the ledger: {cause_of(error)}") from error


def _open(path: Path | None) -> sqlite3.Connection:
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path or "", _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    db.execute("BEGIN IMMEDIATE")
    if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
        for statement in _SCHEMA:
            db.execute(statement)
    db.execute("COMMIT")
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise OutputError(f"{path}: this database is not a klog2otel ledger")
    if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
        raise OutputError(f"{path}: its format, {version}, is newer than this klog2otel; upgrade")
    _use_write_ahead_log(db)
    db.execute("PRAGMA synchronous = NORMAL")  # a power cut can only cause a resend
    db.execute("PRAGMA cache_size = -8000")
    return db


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    """SQLite does not wait for this lock by itself, and two first runs may meet here."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
