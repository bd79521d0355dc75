"""Whether logs are read apart from each other, and how they are divided among the workers."""

import pickle
from datetime import tzinfo
from typing import NamedTuple

from klog2otel.options import Settings
from klog2otel.sources.bundles import is_bundle
from klog2otel.sources.rotation import in_rotation_order
from klog2otel.sources.source import Source

# These count bytes as they are stored.
_WORTHWHILE_BYTES = 16 << 20  # for less, starting the workers takes longer than it saves
_QUICKLY_READ_BYTES = 4 << 20  # for less, reading all logs again takes only a moment
_MOST_ON_ONE_BUNDLE = 4  # each of them unpacks a compressed bundle for itself

_Inputs = list[tuple[list[Source], int]]  # a log's parts or a bundle, and how many workers share it


class Division(NamedTuple):
    jobs: int  # with 1, this process reads
    inputs: _Inputs


def divided(sources: list[Source], settings: Settings) -> Division | None:
    """None if one reader is to take all logs in turn."""
    if not all(map(_opens_in_any_process, sources)):
        return None
    logs = in_rotation_order(sources, lambda source: source.name)
    if inputs := _for_workers(logs, settings):
        return Division(settings.jobs.most, inputs)
    is_large = sum(source.size for source in sources) >= _QUICKLY_READ_BYTES
    if is_large and (len(logs) > 1 or _is_local_bundle(logs[0])):
        return Division(1, [(parts, 1) for parts in logs])
    return None


def _for_workers(logs: list[list[Source]], settings: Settings) -> _Inputs | None:
    jobs, only_if_large = settings.jobs
    sizes = [sum(part.size for part in parts) for parts in logs]
    if jobs == 1 or (only_if_large and sum(sizes) < _WORTHWHILE_BYTES):
        return None
    fair_size, sharers = sum(sizes) / jobs, min(jobs, _MOST_ON_ONE_BUNDLE)
    inputs = [
        (parts, sharers if size > fair_size and _is_local_bundle(parts) else 1)
        for parts, size in zip(logs, sizes, strict=True)
    ]
    if all(count == 1 for _, count in inputs):
        if len(logs) < 2 or (only_if_large and sum(sizes) - max(sizes) < _WORTHWHILE_BYTES / 2):
            return None
    return inputs if _can_be_sent(settings.zone) else None


def _can_be_sent(zone: tzinfo | None) -> bool:
    try:
        pickle.loads(pickle.dumps(zone))
    except Exception:  # the zone's own code runs, and may raise anything
        return False
    return type(zone).__module__ != "__main__"  # a worker does not import the caller's script


def _opens_in_any_process(source: Source) -> bool:
    own_descriptors = ("/dev/stdin", "/dev/fd/", "/proc/self/")
    return source.rereadable and not source.name.startswith(own_descriptors)


def _is_local_bundle(parts: list[Source]) -> bool:
    return "://" not in parts[0].name and is_bundle(parts[0])
