"""Whether logs are read in parallel, and how they are divided among the workers."""

from typing import NamedTuple

from klog2otel.options import Jobs
from klog2otel.sources.bundles import is_bundle
from klog2otel.sources.rotation import in_rotation_order
from klog2otel.sources.source import Source

_WORTHWHILE_BYTES = 16 << 20  # as stored; for less, starting the workers takes longer than it saves
_MOST_ON_ONE_BUNDLE = 4  # each of them unpacks a compressed bundle for itself


class Division(NamedTuple):
    jobs: int
    inputs: list[tuple[list[Source], int]]  # a log's parts or a bundle, and how many share it


def divided(sources: list[Source], asked: Jobs) -> Division | None:
    """None if one process is to read everything."""
    jobs, only_if_large = asked
    if jobs == 1 or not all(map(_opens_in_any_process, sources)):
        return None
    if only_if_large and sum(source.size for source in sources) < _WORTHWHILE_BYTES:
        return None
    logs = in_rotation_order(sources, lambda source: source.name)
    sizes = [sum(part.size for part in parts) for parts in logs]
    fair_size = sum(sizes) / jobs
    inputs = [
        (
            parts,
            min(jobs, _MOST_ON_ONE_BUNDLE) if size > fair_size and _is_local_bundle(parts) else 1,
        )
        for parts, size in zip(logs, sizes, strict=True)
    ]
    if all(sharers == 1 for _, sharers in inputs):
        if len(logs) < 2 or (only_if_large and sum(sizes) - max(sizes) < _WORTHWHILE_BYTES / 2):
            return None
    return Division(jobs, inputs)


def _opens_in_any_process(source: Source) -> bool:
    own_descriptors = ("/dev/stdin", "/dev/fd/", "/proc/self/")
    return source.rereadable and not source.name.startswith(own_descriptors)


def _is_local_bundle(parts: list[Source]) -> bool:
    return "://" not in parts[0].name and is_bundle(parts[0])
