"""What each destination has accepted, by content, in SQLite.

Users keep this file between releases. To change the schema, raise FORMAT_VERSION, migrate older
files in `_open`, and keep the old fixture in the tests. A table that other releases can ignore
needs no new version.
"""

import json
import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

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
_SHORT_CUTS = {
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


class Ledger:
    """One destination's part of the file. A dry run reads it, and writes to a temporary table."""

    def __init__(self, path: Path | None, destination: bytes, dry_run: bool) -> None:
        self._path, self._dry_run = path, dry_run
        self._run = time.time_ns() // 1_000_000
        self._written = "temp.rehearsed" if dry_run else "main.sent"
        self._read = ("main.sent", "temp.rehearsed") if dry_run else ("main.sent",)
        with self._explained():
            self._db = self._open(path if path and (path.exists() or not dry_run) else None)
            self._db.execute(f"CREATE TEMP TABLE rehearsed {_SENT}")
            for name, columns in _SHORT_CUTS.items():
                if not self._has_table(name):
                    self._db.execute(
                        f"CREATE {'TEMP' * dry_run} TABLE IF NOT EXISTS {name} {columns}"
                    )
            if not dry_run:
                self._db.execute(
                    "INSERT OR IGNORE INTO destinations (digest) VALUES (?)", [destination]
                )
            query = "SELECT id, shift_ns FROM destinations WHERE digest = ?"
            row = self._db.execute(query, [destination]).fetchone()
        self._id: int = row[0] if row else 0
        self.shift_ns: int | None = row[1] if row else None

    def close(self) -> None:
        self._db.close()

    def keep_shift(self, shift_ns: int) -> int:
        """The offset that counts: another import may have stored one first."""
        if self._dry_run:
            return shift_ns
        with self._transaction() as db:
            update = "UPDATE destinations SET shift_ns = coalesce(shift_ns, ?) WHERE id = ?"
            db.execute(update, [shift_ns, self._id])
            query = "SELECT shift_ns FROM destinations WHERE id = ?"
            return int(db.execute(query, [self._id]).fetchone()[0])

    def surveys(self, log: int) -> list[Survey] | None:
        with self._explained():
            row = self._db.execute("SELECT survey FROM surveys WHERE log = ?", [log]).fetchone()
        return msgspec.convert(json.loads(row[0]), list[Survey]) if row else None

    def keep_surveys(self, log: int, surveys: list[Survey]) -> None:
        if not self._dry_run:
            with self._transaction() as db:
                row = [log, json.dumps(msgspec.to_builtins(surveys))]  # a path may be no UTF-8
                db.execute("INSERT OR REPLACE INTO surveys VALUES (?, ?)", row)

    def ranks(self, keys: Sequence[bytes], this_run_only: bool) -> dict[bytes, int]:
        found: dict[bytes, int] = {}
        of_run = f"AND run = {self._run}" if this_run_only else ""
        with self._explained():
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                some = keys[start : start + _KEYS_PER_QUERY]
                for table in self._read:
                    marks = ",".join("?" * len(some))
                    where = f"destination = {self._id} AND key IN ({marks}) {of_run}"
                    found.update(
                        self._db.execute(f"SELECT key, rank FROM {table} WHERE {where}", some)
                    )
        return found

    def record(self, pieces: Sequence[Piece], unit: int) -> None:
        insert = (
            f"INSERT OR REPLACE INTO {self._written} VALUES ({self._id}, ?, ?, {unit}, {self._run})"
        )
        with self._transaction() as db:
            db.executemany(insert, sorted((piece.key, piece.rank) for piece in pieces))
            for stall in () if self._dry_run else filter(None, (p.stall for p in pieces)):
                row = [stall.end_ns, stall.trace_id, stall.requests[0], len(stall.requests), unit]
                db.execute(f"INSERT OR REPLACE INTO stalls VALUES ({self._id}, ?, ?, ?, ?, ?)", row)

    def cut_copy(self, stall: StallCopy, unit: int) -> str | None:
        """The id of the trace as which other files sent only a part of this stall."""
        query = f"""SELECT opener, requests, trace_id, unit FROM stalls
            WHERE destination = {self._id} AND end_ns BETWEEN ? AND ? ORDER BY requests DESC"""
        with self._explained():
            rows = self._db.execute(query, [stall.start_ns, stall.end_ns]).fetchall()
        for opener, requests, trace_id, sender in rows:
            if opener in stall.requests:
                return trace_id if requests < len(stall.requests) and sender != unit else None
        return None

    def finished(self, unit: int) -> Finished | None:
        query = (
            f"SELECT {', '.join(Finished._fields)} FROM finished WHERE destination = ? AND unit = ?"
        )
        with self._explained():
            row = self._db.execute(query, [self._id, unit]).fetchone()
        return Finished(*row) if row else None

    def worst(self, unit: int) -> WorstFound:
        """What a finished unit held."""
        query = "SELECT found FROM worst WHERE destination = ? AND unit = ?"
        with self._explained():
            row = self._db.execute(query, [self._id, unit]).fetchone()
        return msgspec.json.decode(row[0], type=WorstFound) if row else WorstFound()

    def finish(self, unit: int, facts: Finished, worst: WorstFound) -> None:
        if not self._dry_run:
            with self._transaction() as db:
                row = [self._id, unit, msgspec.json.encode(worst)]
                db.execute("INSERT OR REPLACE INTO worst VALUES (?, ?, ?)", row)
                db.execute(
                    "INSERT OR REPLACE INTO finished VALUES (?, ?, ?, ?, ?, ?)",
                    [self._id, unit, *facts],
                )

    def forget(self, units: Collection[int], missing: Collection[bytes]) -> None:
        """Forget these units, and whichever ones first sent the missing traces."""
        with self._transaction() as db:
            db.execute("CREATE TEMP TABLE lost (unit INTEGER PRIMARY KEY)")
            db.executemany("INSERT INTO lost VALUES (?)", [[unit] for unit in units])
            senders = f"SELECT unit FROM sent WHERE destination = {self._id} AND key = ?"
            db.executemany(f"INSERT OR IGNORE INTO lost {senders}", [[key] for key in missing])
            for table in ("sent", "finished", "stalls"):
                db.execute(f"DELETE FROM {table} WHERE destination = {self._id} AND unit IN lost")
            db.execute("DROP TABLE lost")

    def forget_all(self) -> None:
        if self._dry_run:
            self._id = 0
            return
        with self._transaction() as db:
            for table in ("sent", "finished", "stalls"):
                db.execute(f"DELETE FROM {table} WHERE destination = {self._id}")

    def _open(self, path: Path | None) -> sqlite3.Connection:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(
            path or "", _BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        db.execute("BEGIN IMMEDIATE")
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            for statement in _SCHEMA:
                db.execute(statement)
        db.execute("COMMIT")
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise OutputError(f"{path}: this database is not a klog2otel ledger")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise OutputError(
                f"{path}: its format, {version}, is newer than this klog2otel; upgrade"
            )
        _use_write_ahead_log(db)
        db.execute("PRAGMA synchronous = NORMAL")  # a power cut can only cause a resend
        db.execute("PRAGMA cache_size = -8000")
        return db

    def _has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM sqlite_master WHERE name = ?"
        return self._db.execute(query, [name]).fetchone() is not None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._db:
            self._db.execute("BEGIN" if self._dry_run else "BEGIN IMMEDIATE")
            yield self._db

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise OutputError(f"{self._path}: cannot use the ledger: {cause_of(error)}") from error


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
