"""etcd's slow syncs and slow requests, on disk, as evidence for a stall."""

import pickle
from collections.abc import Iterable

from klog2otel.common.scratch import ScratchDatabase
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.stalls import Stall

KINDS = (FactKind.SLOW_SYNC, FactKind.SLOW_APPLY)

_MAX_EVIDENCE = 5  # lines of each kind on one stall
_SCHEMA = """CREATE TABLE lines (plane TEXT, kind TEXT, end INTEGER, start INTEGER, fact BLOB,
             PRIMARY KEY (plane, kind, end, start))"""
_MOSTLY_WITHIN = f"""SELECT fact FROM lines
    WHERE plane = ?1 AND kind = ?2 AND end BETWEEN ?3 AND ?4 + (?4 - ?3)
    AND 2 * (min(end, ?4) - max(start, ?3)) > end - start
    ORDER BY end - start DESC LIMIT {_MAX_EVIDENCE}"""


class SlowStore:
    def __init__(self) -> None:
        self._database = ScratchDatabase(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def add(self, facts: Iterable[Fact]) -> None:
        rows = (
            (
                ascii(f.writer.control_plane),
                f.kind.name,
                f.time_ns,
                f.time_ns - f.took_ns,
                pickle.dumps(f),
            )
            for f in facts
        )
        self._database.insert("INSERT OR IGNORE INTO lines VALUES (?, ?, ?, ?, ?)", rows)

    def cite(self, stall: Stall) -> None:
        """Lines about work that lay mostly within the stall, the longest first."""
        plane = ascii(stall.writer.control_plane)
        for kind in KINDS:
            found = self._database.select(
                _MOSTLY_WITHIN, (plane, kind.name, stall.start_ns, stall.end_ns)
            )
            stall.evidence += tuple(pickle.loads(fact) for (fact,) in found)
