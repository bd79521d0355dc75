"""Files become logs: rotated parts are put together, and tar and zip bundles are opened.

A member is never written under its own name, so that name is only a label. Links are not followed.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from typing import IO, Any

from klog2otel.errors import cause_of
from klog2otel.sources.compression import Decompressed
from klog2otel.sources.rotation import in_rotation_order, log_name
from klog2otel.sources.source import FilePart, OnFault, Source, expansion_limit

MAX_NESTING = 5
MAX_MEMBERS = 200_000

_TOO_LARGE = "it expands more than any set of logs does; unpack it first"
_TAR_BLOCK_BYTES = 512
_PIECE_BYTES = 1 << 20


@dataclass
class _Allowance:
    """Shared by all levels of one bundle, so that nesting multiplies nothing."""

    bytes: int
    members: int = MAX_MEMBERS

    @property
    def spent(self) -> bool:
        return self.bytes < 0 or self.members < 0


def logs_in(files: Iterable[Source], on_fault: OnFault) -> Iterator[Iterator[Source]]:
    """Yield each log as its parts, oldest first. Read each part before taking the next.

    A part comes already open, because its first bytes had to show that it is no bundle.
    """
    unpacked = _unpacked(files, on_fault, allowance=None, depth=0)
    return (parts for _, parts in groupby(unpacked, lambda part: log_name(part.name)))


def _unpacked(
    files: Iterable[Source], on_fault: OnFault, allowance: _Allowance | None, depth: int
) -> Iterator[Source]:
    for file in chain.from_iterable(in_rotation_order(files, lambda file: file.name)):
        if not file.rereadable:
            yield file
            continue
        try:
            content = Decompressed(file)
        except Exception as error:  # reading it reports the fault
            yield replace(file, open=partial(_fail, error))
            continue
        with content, ExitStack() as stack:
            kind = kind_of_bundle(content)
            if kind is None:
                yield replace(file, open=_first_time(content, then=file.open))
            elif depth >= MAX_NESTING:
                on_fault(file.name, f"bundles are nested more than {MAX_NESTING} deep")
            elif not (allowance and allowance.spent):
                archive = stack.enter_context(_seekable(file, content))
                size = max(file.size, content.stored_bytes_read)
                shared = allowance or _Allowance(expansion_limit(size))
                members = _members(file, kind, archive, shared, on_fault)
                yield from _unpacked(members, on_fault, shared, depth + 1)


def _fail(error: Exception) -> IO[bytes]:
    raise error


def _first_time(content: Decompressed, then: Callable[[], IO[bytes]]) -> Callable[[], IO[bytes]]:
    """An opener that hands over what is open already, and opens the file again after that."""
    unused = [content]
    return lambda: unused.pop().as_file() if unused and not content.closed else then()


def is_bundle(file: Source) -> bool:
    try:
        with Decompressed(file) as content:
            return kind_of_bundle(content) is not None
    except Exception:  # reading it reports the fault
        return False


def kind_of_bundle(content: Decompressed) -> str | None:
    head = content.peek(_TAR_BLOCK_BYTES)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    return "tar" if head[257:262] == b"ustar" else None


def _seekable(bundle: Source, content: Decompressed) -> IO[bytes]:
    """A bundle's order is not that of its logs, so all but a plain local file need a copy."""
    if isinstance(content.stored, io.FileIO) and not content.layers:
        content.stored.seek(0)
        return content.stored
    from klog2otel.sources.spool import SeekableCopy

    def pieces() -> Iterator[bytes]:
        total = 0
        while piece := content.read(_PIECE_BYTES):
            total += len(piece)
            if total > expansion_limit(max(bundle.size, content.stored_bytes_read)):
                raise OSError(_TOO_LARGE)
            yield piece

    return SeekableCopy(pieces()).as_file()


def _members(
    bundle: Source, kind: str, archive: IO[bytes], allowance: _Allowance, on_fault: OnFault
) -> Iterator[Source]:
    try:
        for member in (_zip_members if kind == "zip" else _tar_members)(archive):
            limit = allowance.bytes
            allowance.bytes -= member.size
            allowance.members -= 1
            if allowance.spent:
                raise OSError(_TOO_LARGE)
            name = f"{bundle.name}/{member.name.removeprefix('./')}"
            yield replace(member, name=name, max_bytes=limit, bundle=bundle.bundle or bundle.name)
    except Exception as error:  # the members before the fault are still read
        cause = cause_of(getattr(archive, "fault", None) or error)
        on_fault(bundle.name, f"cannot read all of this {kind} file: {cause}")


def _tar_members(file: IO[bytes]) -> Iterator[Source]:
    import tarfile

    archive = tarfile.TarFile(fileobj=file)  # it holds nothing to close but `file`
    for info in archive:
        if info.isfile():
            opener: Any = partial(FilePart, file, info.offset_data, info.size)
            if info.issparse():
                opener = partial(archive.extractfile, info)
            yield Source(info.name, opener, size=info.size)
    # tarfile takes a damaged header for the end; a real end is a block of zeros.
    file.seek(archive.offset)
    if file.read(_TAR_BLOCK_BYTES) != bytes(_TAR_BLOCK_BYTES):
        raise OSError("it is cut or damaged")
    file.seek(0, io.SEEK_END)
    file.read(1)  # raises if the checksum at the very end of a compressed bundle was wrong


def _zip_members(file: IO[bytes]) -> Iterator[Source]:
    import zipfile

    archive = zipfile.ZipFile(file)  # it holds nothing to close but `file`
    for info in archive.infolist():
        if not info.is_dir():
            yield Source(info.filename, partial(archive.open, info), size=info.file_size)
