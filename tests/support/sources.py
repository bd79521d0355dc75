import pytest

from klog2otel.sources.bundles import logs_in
from klog2otel.sources.content import chunks_of


def read_once(sources):
    """Each log as a dict of its parts, and the faults."""
    faults = []
    logs = [
        {part.name: b"".join(chunks_of(part)) for part in parts}
        for parts in logs_in(sources, lambda name, cause: faults.append(f"{name}: {cause}"))
    ]
    return logs, faults


def fail(name, cause):
    pytest.fail(f"{name}: {cause}")
