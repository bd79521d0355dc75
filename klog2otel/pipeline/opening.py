"""A file's first bytes, and what kind of file they show."""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice

from klog2otel.common.background import TICK, Tick
from klog2otel.common.klog_format import KLOG_CLOCK
from klog2otel.common.limits import LOOKAHEAD_BYTES
from klog2otel.common.search import Search
from klog2otel.errors import InputError
from klog2otel.sources.content import chunks_of, looks_binary
from klog2otel.sources.source import Source

_SNIFF_BYTES = 64 << 10
_CHUNKS_AHEAD = 12
_LIVE_LOOKAHEAD_TICKS = 2

# How a file may begin: as a manifest, a page, `describe` output or metrics; or as notes.
_DOCUMENT = re.compile(
    rb"\s*(?:(?:---\n|#.*\n){0,20}(?:apiVersion|kind|items|metadata):\s|(?i:<!doctype html|<html)"
    rb"|Name: {2,}\S|# (?:HELP|TYPE) \w"
    rb'|\{\s*"(?:apiVersion|kind)": ?"(?![^\0]*audit\.k8s\.io))'
)
_MARKDOWN = re.compile(rb"\s*#{1,3} [^\n]{1,200}\n\n")
# People save a summary or its traces beside the logs, which those quote. minikube's own lines are
# no log either, unless they are the first part of a dump.
_NEVER_A_LOG = re.compile(
    rb'# Postmortem draft\n|\{\s*"(?:services|traces|resourceSpans)": ?\['
    rb"|(?![* \n]*==>)(?s:.*)\] Setting OutFile to fd 1"
)

# The signs of a log.
_KLOG = re.compile(rf'{KLOG_CLOCK}\s|\.go:\d+\\*",\s?\\*"(?:msg|level)'.encode())
_ETCD = re.compile(
    rb'caller\\*":\s?\\*"(?:etcd|embed|wal/|mvcc/|v3rpc/|txn/)'
    rb"| [IWN] \| (?:etcd|wal|mvcc|raft|embed)"
)
_AUDIT_MARKS = (b"stageTimestamp", b"ReceivedTime", b"protoPayload", b'"auditID"', b"AUDIT: id=")
_COMPANION_MARKS = (*_AUDIT_MARKS, b"took too long", b"Slow SQL")
_BLOCK = re.compile(rb"Trace\[\d")
_LAST_WORDS = re.compile(rb'(?m)^(?:\S+Z (?:stderr F )?|\S+ stderr F |\{"log":")?(?:Error|panic): ')
_LINE_OF_LOG = (
    rf'\n(?:{KLOG_CLOCK}|Trace\[|\{{"|time="|\[pod/|=='
    r"|\d{4}[-/]\d\d[-/]\d\d[T ]\d|\w{3} [ \d]\d \d\d:)"
)

_Sign = Callable[[bytes], bool]


@dataclass
class Opening:
    head: bytes
    rest: Iterator[bytes | Tick]
    fault: InputError | None = None

    @property
    def is_binary(self) -> bool:
        return looks_binary(self.head) and not self.shows_klog and b"Trace[" not in self.head

    @property
    def shows_klog(self) -> bool:
        return bool(_KLOG.search(self.head, 0, _SNIFF_BYTES))

    @property
    def shows_companion(self) -> bool:
        return _has_companion(self.head)

    def chunks(self) -> Iterator[bytes | Tick]:
        yield self.head
        yield from self.rest
        if self.fault:
            raise self.fault

    def ahead(self) -> Iterator[bytes]:
        """The first few chunks after the head. They are still read in their turn."""
        rest, taken = self.rest, list[bytes | Tick]()
        self.rest = chain(taken, rest)
        try:
            for chunk in islice(rest, _CHUNKS_AHEAD):
                taken.append(chunk)
                yield b"" if chunk is TICK else chunk
        except InputError as error:
            self.fault = error

    def may_hold_log(self, source: Source) -> bool:
        """Whether it shows, anywhere, each sign of a log that its beginning calls for.

        This is a search of the bytes, so that a bundle's data need not be parsed.
        """
        if not source.named and _NEVER_A_LOG.match(self.head, 0, 1000):
            return False
        missing = _signs_needed(self.head, source.named)
        with closing(chunks_of(source)) as whole:  # it is opened only if the head does not decide
            try:
                for data in chain([self.head], whole if len(self.head) >= LOOKAHEAD_BYTES else ()):
                    if not (missing := [is_in for is_in in missing if not is_in(data)]):
                        return True
            except InputError:
                return True  # reading it reports the fault
        return self.fault is not None


def _signs_needed(head: bytes, is_named: bool) -> list[_Sign]:
    """A file that was found in a folder or a bundle has more to show than one that was named."""
    if _DOCUMENT.match(head, 0, 2000):
        return [_has_line_or_block] if is_named else [_has_line, _has_mark]
    if is_named:
        return []
    signs: list[_Sign] = [_quotes_whole_line] if _MARKDOWN.match(head) else []
    # A program that refuses its flags may print its usage first.
    ends = head[:200], head[-1000:] if b"Usage:" in head[:200] else b""
    return signs if any(map(_LAST_WORDS.search, ends)) else [*signs, _has_mark]


def _has_mark(data: bytes) -> bool:
    return b".go" in data or b"Trace" in data or _has_companion(data)


def _has_companion(data: bytes) -> bool:
    """Whether it holds audit events or a datastore's lines, alone or among others."""
    has_mark = any(mark in data for mark in _COMPANION_MARKS)
    return has_mark or bool(_ETCD.search(data, 0, _SNIFF_BYTES))


def _has_line(data: bytes) -> bool:
    """A document may quote a log, but not at the start of a line."""
    return bool(_line_search().found_in(data))


def _has_line_or_block(data: bytes) -> bool:
    return b"Trace[" in data or _has_line(data)


def _quotes_whole_line(data: bytes) -> bool:
    return any(it.search(data) for it in (_KLOG, _BLOCK, _LAST_WORDS)) or _has_line(data)


@cache
def _line_search() -> Search:
    return Search([_LINE_OF_LOG], once=True)


def opened(chunks: Iterator[bytes | Tick]) -> Generator[Tick, None, Opening]:
    """Read the head of a source. A live one that has begun is not waited for long."""
    parts: list[bytes] = []
    size = ticks = 0
    try:
        for chunk in chunks:
            if chunk is not TICK:
                parts.append(chunk)
                size += len(chunk)
            elif parts:
                ticks += 1
            else:  # one that has said nothing yet must not hold up the others
                yield TICK
            if size >= LOOKAHEAD_BYTES or ticks >= _LIVE_LOOKAHEAD_TICKS:
                break
    except InputError as error:
        return Opening(b"".join(parts), iter(()), error)
    return Opening(b"".join(parts), chunks)
