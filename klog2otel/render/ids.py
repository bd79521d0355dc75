"""Ids are a hash of what the log says, so a block has the same ones wherever it is met.

Stored traces and import ledgers rest on these: never change what is hashed.
"""

from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b

ID_STEM_LENGTH = 12  # the digits that a block's span ids share with its trace id


@dataclass(frozen=True)
class Ids:
    shift_ns: int = 0
    redacted: bool = False

    def of_trace(self, kind: str, start_ns: int, identity: str) -> str:
        return _digest(f"{kind}\n{start_ns + self.shift_ns}\n{+self.redacted}\n{identity}", 16)


def span_id(trace_id: str, index: int) -> str:
    """The id of a block's `index`th item. The root is item 0, in derived traces too."""
    return trace_id[:ID_STEM_LENGTH] + id_ending(index)


@lru_cache(maxsize=256)
def id_ending(index: int) -> str:
    return f"{index + 1:04x}"


def derived_span_id(trace_id: str, identity: str) -> str:
    """Unlike a position, this stays the same when a longer log adds spans before it."""
    return _digest(f"{trace_id}\n{identity}", 8)


def _digest(text: str, size: int) -> str:
    return blake2b(text.encode("utf-8", "replace"), digest_size=size).hexdigest()
