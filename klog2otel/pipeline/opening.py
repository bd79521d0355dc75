"""A file's first bytes, and what kind of file they show."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import stringzilla

from klog2otel.common.klog_format import KLOG_CLOCK
from klog2otel.common.limits import LOOKAHEAD_BYTES
from klog2otel.errors import InputError
from klog2otel.sources.content import chunks_of, looks_binary
from klog2otel.sources.source import Source

_SNIFF_BYTES = 64 << 10
_AUDIT = re.compile(rb'auditID\\*"')
_ETCD = re.compile(
    rb'caller\\*":\s?\\*"(?:etcd|embed|wal/|mvcc/|v3rpc/|txn/)'
    rb"| [IWN] \| (?:etcd|wal|mvcc|raft|embed)"
)
_KLOG = re.compile(rf'{KLOG_CLOCK}\s|\.go:\d+\\*",\s?\\*"(?:msg|level)'.encode())
_LIVE_LOOKAHEAD_TICKS = 2


@dataclass
class Opening:
    head: bytes
    rest: Iterator[bytes]
    fault: InputError | None

    @property
    def is_binary(self) -> bool:
        return looks_binary(self.head) and not self.shows_klog and b"Trace[" not in self.head

    @property
    def shows_klog(self) -> bool:
        return bool(_KLOG.search(self.head, 0, _SNIFF_BYTES))

    @cached_property
    def shows_companion(self) -> bool:
        """Whether it holds audit events or etcd's lines, alone or among others."""
        head = self.head
        if stringzilla.find(head, b"audit.k8s.io/") >= 0 and _AUDIT.search(head):
            return True
        return stringzilla.find(head, b"took too long") >= 0 or bool(
            _ETCD.search(head, 0, _SNIFF_BYTES)
        )

    def chunks(self) -> Iterator[bytes]:
        if self.head:
            yield self.head
        if self.fault:
            raise self.fault
        yield from self.rest


def opened(chunks: Iterator[bytes], first: bytes = b"") -> Opening:
    """Read ahead, after `first`. A live source's ticks end that early."""
    parts, size, ticks = [first], len(first), 0
    fault = None
    try:
        for chunk in chunks:
            parts.append(chunk)
            size += len(chunk)
            ticks += not chunk
            if size >= LOOKAHEAD_BYTES or ticks >= _LIVE_LOOKAHEAD_TICKS:
                break
    except InputError as error:
        fault = error
    return Opening(b"".join(parts), chunks, fault)


def may_hold_log(opening: Opening, source: Source) -> bool:
    """A search of the bytes, so that a bundle's manifests and data need not be parsed."""

    def has_mark(chunk: bytes) -> bool:
        return any(stringzilla.find(chunk, mark) >= 0 for mark in (b".go", b"Trace"))

    if opening.fault or has_mark(opening.head) or opening.shows_companion:
        return True
    try:
        return len(opening.head) >= LOOKAHEAD_BYTES and any(map(has_mark, chunks_of(source)))
    except InputError:  # reading it reports the fault
        return True
