"""A source as chunks of UTF-8 with `\\n` line ends, plain spaces, and no colour codes or NULs."""

import codecs
import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain

from klog2otel.errors import InputError, cause_of
from klog2otel.sources.compression import Decompressed
from klog2otel.sources.source import Source

CHUNK_BYTES = 512 << 10

_HEAD_BYTES = 12
# A log that was truncated under its writer begins with NULs. Dropping them four at a time leaves
# the characters of UTF-16 and UTF-32 whole, and NULs that plain text follows belong to neither.
_LEADING_NULS = re.compile(rb"\A([^\0]?)(?:\0{4})++")
_STRAY_NULS = re.compile(rb"\0+(?=[^\0]{4})")
_COLOUR = re.compile(rb"\x1b(?:\[[0-9;?]{0,32}[A-Za-z]|\(B)")
_UNFINISHED_TAIL = re.compile(rb"(?:\x1b(?:\[[0-9;?]{0,32}|\()?|\r{1,2}|\xc2)\Z")
_NO_BREAK_SPACE = "\xa0".encode()  # a copy from a web page has these for spaces


def chunks_of(source: Source, eager: bool = False) -> Generator[bytes, None, None]:
    """Yield all that can be read, then raise InputError if that was not everything.

    `eager` passes on each piece as it arrives, and does not wait for a full chunk.
    """
    with closing(_pieces(source, eager)) as pieces:
        yield from _cleaned(_as_utf8(pieces))


def looks_binary(head: bytes) -> bool:
    sample = head[:8192]
    controls = len(sample) - len(sample.translate(None, bytes([*range(1, 9), *range(14, 27)])))
    return controls * 50 > len(sample)


def _pieces(source: Source, eager: bool) -> Generator[bytes, None, None]:
    parts: list[bytes] = []
    size = 0
    fault = None
    try:
        with Decompressed(source) as stream:
            while data := stream.read(CHUNK_BYTES):
                parts.append(data)
                size += len(data)
                if eager or size >= CHUNK_BYTES:
                    yield b"".join(parts)
                    parts, size = [], 0
    except Exception as error:  # each decoder has error classes of its own
        fault = error
    if parts:
        yield b"".join(parts)
    if fault:
        raise InputError(cause_of(fault)) from fault


def _as_utf8(pieces: Iterator[bytes]) -> Iterator[bytes]:
    head = b""
    while len(head) < _HEAD_BYTES and (piece := next(pieces, b"")):
        head = _LEADING_NULS.sub(rb"\1", head + piece)
    # It knows UTF-8, UTF-16 and UTF-32, with a BOM or without, and guesses at nothing else.
    encoding = json.detect_encoding(_STRAY_NULS.sub(b"", head[:_HEAD_BYTES]))
    if encoding.startswith("utf-8"):
        return chain([head.removeprefix(codecs.BOM_UTF8)], pieces)
    return map(str.encode, codecs.iterdecode(chain([head], pieces), encoding, "replace"))


def _cleaned(pieces: Iterator[bytes]) -> Iterator[bytes]:
    held = b""
    for piece in pieces:
        data = held + piece if held else piece
        tail = _UNFINISHED_TAIL.search(data, max(len(data) - 40, 0))
        data, held = (data[: tail.start()], tail[0]) if tail else (data, b"")
        if 0 in data:
            data = data.replace(b"\0", b"")
        if 0x1B in data:
            data = _COLOUR.sub(b"", data)
        if _NO_BREAK_SPACE[1] in data:  # one byte is much quicker to look for than two
            data = data.replace(_NO_BREAK_SPACE, b" ")
        if 0x0D in data:  # a terminal makes CR CR LF of CR LF
            data = data.replace(b"\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if data:
            yield data
    if held == _NO_BREAK_SPACE[:1]:  # the log was cut inside a character
        yield held
