"""From the `source` argument of the public API to logs that can be opened."""

import os
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO, Any, cast

from klog2otel.common.times import DAY
from klog2otel.errors import OptionError
from klog2otel.options import Settings
from klog2otel.sources.discovery import locate
from klog2otel.sources.source import KUBE, Borrowed, OnFault, Source

Input = str | os.PathLike[str] | IO[bytes] | IO[str]
Inputs = Input | Iterable[Input]


def listed(source: Inputs) -> list[Input]:
    one = isinstance(source, str | os.PathLike) or hasattr(source, "read")
    return [cast(Input, source)] if one else list(cast(Iterable[Input], source))


def paths_and_streams(inputs: list[Input]) -> tuple[list[str], list[Source]]:
    """What has to be looked up, and what is open already."""
    paths = [os.fspath(i) for i in inputs if isinstance(i, str | os.PathLike)]
    streams: list[Any] = [i for i in inputs if not isinstance(i, str | os.PathLike)]
    if "-" in paths:
        if sys.stdin is None:
            raise OptionError("`-` names standard input, which is closed")
        # Unbuffered, since Python aborts at exit while a thread waits inside a buffer's lock.
        buffer = getattr(sys.stdin, "buffer", sys.stdin)
        streams.append(getattr(buffer, "raw", buffer))
    return [path for path in paths if path != "-"], [_borrowed(stream) for stream in streams]


def sources_of(inputs: list[Input], on_fault: OnFault) -> list[Source]:
    paths, streams = paths_and_streams(inputs)
    return [file.source() for file in locate(paths, on_fault, versions=False)] + streams


def fetched(
    inputs: list[Input], settings: Settings, on_fault: OnFault, stack: ExitStack
) -> tuple[list[Input], list[Source]]:
    """The other inputs, and the logs of each `kube://`, which last as long as `stack`."""
    urls = sorted({it for it in inputs if isinstance(it, str) and it.startswith(KUBE)})
    if not urls:
        return inputs, []
    from klog2otel.sources.kube import LiveCluster

    folder = stack.enter_context(tempfile.TemporaryDirectory())
    # A time of day came once in the last 24 hours. Which instant it is depends on the logs' zone.
    since_ns = settings.since_ns if settings.since_clock is None else time.time_ns() - DAY
    clusters = (LiveCluster(url, folder, since_ns, settings.until_ns) for url in urls)
    logs = [log for cluster in clusters for log in cluster.sources(on_fault, len(urls) > 1)]
    return [it for it in inputs if it not in urls], logs


def refuse_to_replace_input(output: str | os.PathLike[str], inputs: list[Input]) -> None:
    if not os.path.isfile(output):
        return
    paths = [os.fspath(i) for i in inputs if isinstance(i, str | os.PathLike)]
    local = [path for path in paths if path != "-" and "://" not in path]
    found: list[str | int] = [location.address for location in locate(local, lambda *_: None)]
    for file in found + [0] * ("-" in paths):
        if os.path.samestat(os.stat(file), os.stat(output)):
            raise OptionError(f"-o {os.fspath(output)}: that is one of the inputs")


def _borrowed(stream: IO[bytes] | IO[str]) -> Source:
    name = getattr(stream, "name", None)
    shown = name.strip("<>") if isinstance(name, str) else "stream"
    return Source(shown, lambda: Borrowed(stream).as_file(), rereadable=False, named=True)
