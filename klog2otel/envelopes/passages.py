"""Chunks of bytes become numbered passages of whole lines. Stretches that cannot matter are
skipped without being decoded, which is what makes a sparse log fast."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import stringzilla

from klog2otel.common.klog_format import KLOG_HEADER
from klog2otel.common.limits import MAX_ENTRY_BYTES

Passage = tuple[int, str]  # its first line's number, and its text with line ends
Warn = Callable[[int, str], None]

_CONTEXT_BYTES = 2048  # kept on each side of a marker
_MAX_PASSAGE_BYTES = 128 << 10
_ALWAYS_READ_BYTES = 32 << 10
_SAFE_CUT = re.compile(rf"(?s:.*)(?= {KLOG_HEADER})|(?s:.*)(?= Trace\[)".encode())
_QUIET_TICKS = 2


@dataclass(frozen=True)
class Sieve:
    """Lines are read near a marker, and for as long as `attentive()` holds."""

    markers: Sequence[bytes]
    attentive: Callable[[], bool]
    longest_skip: int = 1 << 30


def passages(chunks: Iterable[bytes], sieve: Sieve | None, warn: Warn) -> Iterator[Passage | None]:
    """An empty chunk is a tick of a live source, and is passed on as None."""
    number = 1
    unconditional = _ALWAYS_READ_BYTES
    rest = b""  # skipped lines that a marker may yet follow, and an unfinished line
    quiet = 0
    for chunk in chunks:
        quiet = 0 if chunk else quiet + 1
        data = rest + chunk
        end = data.rfind(b"\n") + 1
        done = 0
        has_new_line = end > len(rest)
        for begin, finish in _worth_reading(
            data, end, sieve if has_new_line else None, unconditional
        ):
            number += stringzilla.count(data, b"\n", done, begin) if begin > done else 0
            yield number, data[begin:finish].decode(errors="replace")
            number += stringzilla.count(data, b"\n", begin, finish)
            done = finish
        kept = _line_start(data, done, end - _CONTEXT_BYTES)
        number += stringzilla.count(data, b"\n", done, kept) if kept > done else 0
        rest = data[kept:]
        unconditional -= len(chunk)
        if not has_new_line and len(rest) > MAX_ENTRY_BYTES:
            cut = _cut_of_long_line(rest, number, warn)
            yield number, rest[:cut].decode(errors="replace")
            rest = rest[cut:]
        if quiet == _QUIET_TICKS and rest.endswith(b"] END"):  # a writer that ends no line
            yield number, rest.decode(errors="replace")
            rest = b""
        if quiet:
            yield None
    if rest:
        yield number, rest.decode(errors="replace")


def _cut_of_long_line(data: bytes, number: int, warn: Warn) -> int:
    """A log collapsed to one line is cut between entries."""
    match = _SAFE_CUT.match(data, 1)
    if match:
        return match.end()
    warn(number, f"an entry is longer than {MAX_ENTRY_BYTES >> 20} MiB, and is cut there")
    return len(data)


def _worth_reading(
    data: bytes, end: int, sieve: Sieve | None, unconditional: int
) -> Iterator[tuple[int, int]]:
    """Ranges of whole lines. The first line always counts, so that the clock is followed."""
    hits = dict.fromkeys(sieve.markers if sieve else (), -1)
    position, size = 0, _CONTEXT_BYTES
    while position < end:
        target = position
        if sieve and position >= unconditional and not sieve.attentive():
            for marker, hit in hits.items():
                if hit < position:
                    found = stringzilla.find(data, marker, position, end)
                    hits[marker] = end if found < 0 else found
            target = min(*hits.values(), position + sieve.longest_skip)
        start = end if target == end else _line_start(data, position, target - _CONTEXT_BYTES)
        if start and not position:
            position = data.find(b"\n") + 1
            yield 0, position
            continue
        if start == end:
            return
        if start > position:
            position, size = start, _CONTEXT_BYTES
        finish = data.find(b"\n", target + size, end) + 1 or end
        yield position, finish
        position, size = finish, min(size * 2, _MAX_PASSAGE_BYTES)


def _line_start(data: bytes, earliest: int, near: int) -> int:
    return max(data.rfind(b"\n", earliest, max(near, earliest)) + 1, earliest)
