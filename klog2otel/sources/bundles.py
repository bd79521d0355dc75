"""The members of tar and zip bundles, nested ones too, read in place.

Nothing is written, so a member's name is only a label, and links are never followed.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any, cast

from klog2otel.errors import cause_of
from klog2otel.sources.compression import Decompressed
from klog2otel.sources.rewinding import Rewinding
from klog2otel.sources.rotation import in_rotation_order
from klog2otel.sources.source import Reader, Source, read_up_to

MAX_NESTING = 5
MAX_MEMBERS = 200_000
_EXPANSION = 2000  # logs compress 10 to 100 times; gzip cannot pass 1,032
_EXPANSION_FLOOR = 1 << 30

OnFault = Callable[[str, str], None]


def expansion_limit(size: int) -> int:
    return max(size * _EXPANSION, _EXPANSION_FLOOR)


@dataclass
class _Allowance:
    """Shared by all levels of one bundle, so that nesting multiplies nothing."""

    bytes: int
    members: int = MAX_MEMBERS

    @property
    def spent(self) -> bool:
        return self.bytes < 0 or self.members < 0


def logs_in(parts: list[Source], on_fault: OnFault) -> Iterator[list[Source]]:
    """Yield a log as it is, and a bundle as the logs in it. Read each before taking the next."""
    return _expand(parts, on_fault, None, 0)


def _expand(
    parts: list[Source], on_fault: OnFault, allowance: _Allowance | None, depth: int
) -> Iterator[list[Source]]:
    formats = [(part, _format_of(part)) for part in parts]
    if plain := [part for part, found in formats if not found]:
        yield plain
    for part, found in formats:
        if found and depth >= MAX_NESTING:
            on_fault(part.name, f"bundles are nested more than {MAX_NESTING} deep")
        elif found:
            shared = allowance or _Allowance(expansion_limit(part.size))
            yield from _open_bundle(part, *found, on_fault, shared, depth)


def _format_of(source: Source) -> tuple[str, bool] | None:
    if source.rereadable:
        with suppress(Exception), Decompressed(source) as stream:  # reading it reports the fault
            head = read_up_to(stream.as_file(), 262)
            if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                return "zip", stream.compressed
            if head[257:262] == b"ustar":
                return "tar", stream.compressed
    return None


def _open_bundle(
    bundle: Source,
    kind: str,
    compressed: bool,
    on_fault: OnFault,
    allowance: _Allowance,
    depth: int,
) -> Iterator[list[Source]]:
    if allowance.spent:
        return
    with ExitStack() as stack:
        members = []
        try:
            file = stack.enter_context(_seekable(bundle, direct=not compressed and depth == 0))
            for member in (_zip_members if kind == "zip" else _tar_members)(file, stack):
                allowance.bytes -= member.size
                allowance.members -= 1
                if allowance.spent:
                    raise OSError("it expands more than any set of logs does; unpack it first")
                name = f"{bundle.name}/{member.name.removeprefix('./')}"
                limit, outermost = allowance.bytes + member.size, bundle.bundle or bundle.name
                members.append(replace(member, name=name, max_bytes=limit, bundle=outermost))
        except Exception as error:  # the members before the fault are still read
            on_fault(bundle.name, f"cannot read all of this {kind} file: {cause_of(error)}")
        for parts in in_rotation_order(members, lambda member: member.name):
            yield from _expand(parts, on_fault, allowance, depth + 1)


def _seekable(bundle: Source, direct: bool) -> IO[bytes]:
    if direct:
        file = bundle.open()
        if file.seekable():
            return file
        file.close()
    limited = replace(bundle, max_bytes=bundle.max_bytes or expansion_limit(bundle.size))
    return cast(IO[bytes], Rewinding(lambda: Decompressed(limited).as_file()))


class _Window(Reader):
    """A tar member, read in small pieces so that a cut bundle gives up to its cut."""

    _PIECE_BYTES = 32 << 10

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._position, self._end = file, start, start + size

    def read(self, size: int = -1) -> bytes:
        wanted = min(size, self._end - self._position, self._PIECE_BYTES)
        self._file.seek(self._position)
        data = self._file.read(wanted)
        if wanted and not data:
            raise EOFError("the bundle ends inside this member")
        self._position += len(data)
        return data


def _tar_members(file: IO[bytes], stack: ExitStack) -> Iterator[Source]:
    import tarfile

    archive = stack.enter_context(tarfile.open(fileobj=file, mode="r:"))  # noqa: SIM115
    for info in archive:
        if info.isfile():
            opener: Any = partial(_Window, file, info.offset_data, info.size)
            if info.issparse():
                opener = partial(archive.extractfile, info)
            yield Source(info.name, opener, size=info.size, modified=info.mtime)
    # tarfile takes a damaged header for the end; a real end is a block of zeros.
    file.seek(archive.offset)
    if file.read(512) != bytes(512):
        raise OSError("it is cut or damaged")
    while file.read(1 << 20):  # a compressed bundle's checksum stands at its very end
        pass


def _zip_members(file: IO[bytes], stack: ExitStack) -> Iterator[Source]:
    import zipfile

    archive = stack.enter_context(zipfile.ZipFile(file))
    for info in archive.infolist():
        if not info.is_dir():
            modified = time.mktime((*info.date_time, 0, 0, -1))
            opener = partial(archive.open, info)
            yield Source(info.filename, opener, size=info.file_size, modified=modified)
