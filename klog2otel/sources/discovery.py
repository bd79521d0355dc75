"""From what a user names (files, folders, globs, URLs) to the files that exist."""

import glob
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from typing import IO

from klog2otel.errors import InputError, cause_of
from klog2otel.sources.source import OnFault, Source, expansion_limit

_URL = re.compile(r"[a-z][a-z0-9]+://")

EMPTY_FOLDER = "the folder is empty"

Identity = tuple[int, int]  # a device and an inode


@dataclass(frozen=True)
class Location:
    """A file, as plain data that can travel to a worker."""

    name: str
    address: str  # an absolute path, or a URL
    size: int = 0
    modified: float | None = None
    version: str | None = None  # changes whenever the content may have
    named: bool = False
    regular: bool = True
    identity: Identity | None = None  # of a local file

    def open(self) -> IO[bytes]:
        if is_url(self.address):
            from klog2otel.sources.remote import open_remote

            return open_remote(self.address)
        return open(self.address, "rb", buffering=0)

    def source(self) -> Source:
        limit = None if self.named else expansion_limit(self.size)
        return Source(self.name, self.open, self.regular, self.named, self.size, limit)


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def locate(
    paths: Iterable[str], on_fault: OnFault, avoid: Iterable[str] = (), versions: bool = True
) -> Iterator[Location]:
    """Yield each file once, under a name and in an order that the order of `paths` does not change.

    Files and folders in `avoid` are passed over when met in a folder. Without `versions`, a web
    server is not asked for a file's size and version, which saves a request.
    """
    ordered = sorted(set(paths))
    yield from _local([path for path in ordered if not is_url(path)], on_fault, avoid)
    if urls := [path for path in ordered if is_url(path)]:
        yield from _remote(urls, on_fault, versions)


def _remote(urls: list[str], on_fault: OnFault, versions: bool) -> Iterator[Location]:
    from klog2otel.common.safe_to_show import safe_url
    from klog2otel.sources.remote import list_remote

    found: dict[str, Location] = {}
    for url in urls:
        try:
            for file in list_remote(url, versions):
                if file.named or file.address not in found:
                    found[file.address] = file
        except InputError as error:
            on_fault(safe_url(url), str(error))
    uses: Counter[str] = Counter()
    for location in found.values():  # URLs that differ only in their query are different logs
        uses[location.name] += 1
        number = uses[location.name]
        yield location if number == 1 else replace(location, name=f"{location.name} ({number})")


def _local(paths: list[str], on_fault: OnFault, avoid: Iterable[str]) -> Iterator[Location]:
    """Named files come first, so that one counts as named even if its folder is given too."""
    seen: set[Identity | None] = set()
    searched = []
    for path in paths:
        try:
            if is_folder_or_glob(path):
                searched.append(path)
            elif _identity(status := os.stat(path)) not in seen:
                seen.add(_identity(status))
                yield _location(path, status, named=True)
        except (OSError, ValueError) as error:
            on_fault(path, cause_of(error))
    avoided = {_identity(os.stat(path)) for path in avoid if os.path.exists(path)}
    for path in searched:
        try:
            for file in (_folder if os.path.isdir(path) else _glob)(path, {*avoided}, on_fault):
                if file.identity not in seen:
                    seen.add(file.identity)
                    yield file
        except (OSError, InputError, ValueError) as error:
            on_fault(path, cause_of(error))


def is_folder_or_glob(path: str) -> bool:
    if is_url(path):
        return False
    return os.path.isdir(path) or (glob.has_magic(path) and not os.path.lexists(path))


def _folder(path: str, seen: set[Identity], on_fault: OnFault) -> list[Location]:
    if _identity(os.stat(path)) not in seen and not os.listdir(path):
        raise InputError(EMPTY_FOLDER)
    return list(_walk(path, seen, on_fault))


def _glob(pattern: str, seen: set[Identity], on_fault: OnFault) -> list[Location]:
    # What lies under `**` is walked here, since glob would follow link loops.
    above, recursive, _ = pattern.partition("**")
    matches = sorted(glob.glob(above or "."))
    files = [file for match in matches for file in _walk(match, seen, on_fault)]
    if recursive:
        flat = os.path.normpath(pattern).replace(f"**{os.sep}", "*")
        files = [file for file in files if fnmatch(os.path.normpath(file.name), flat)]
    if not (files if recursive else matches):
        raise InputError("no file matches")
    return files


def _walk(top: str, seen: set[Identity], on_fault: OnFault) -> Iterator[Location]:
    pending = [top]
    while pending:
        path = pending.pop()
        try:
            status = os.stat(path)
            if _identity(status) in seen:  # a link loop, or a second name for a file
                continue
            seen.add(_identity(status))
            if stat.S_ISDIR(status.st_mode):
                pending += (os.path.join(path, n) for n in sorted(os.listdir(path), reverse=True))
            elif stat.S_ISREG(status.st_mode):
                yield _location(path, status)
        except OSError as error:
            if not os.path.islink(path):  # a copied /var/log is full of links to nothing
                on_fault(path, cause_of(error))


def _identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def _location(path: str, status: os.stat_result, named: bool = False) -> Location:
    size, regular = status.st_size, stat.S_ISREG(status.st_mode)
    version = (
        f"{size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}" if regular else None
    )
    address, modified = os.path.abspath(path), status.st_mtime
    return Location(path, address, size, modified, version, named, regular, _identity(status))
