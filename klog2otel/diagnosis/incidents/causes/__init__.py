"""One rule for each cause. A rule takes what it explains, so the more specific ones come first."""

from collections.abc import Callable, Iterable

from klog2otel.diagnosis.incidents.case import Case
from klog2otel.diagnosis.incidents.causes import (
    apiservice,
    one_server,
    overload,
    storage,
    storage_disk,
    storage_leader,
    storage_unreachable,
    unknown,
    webhook,
)
from klog2otel.diagnosis.incidents.scene import Scene

# Crashes are not among them, since a death is a cause only if none of these cases explains it.
RULES: tuple[Callable[[Scene], Iterable[Case]], ...] = (
    webhook.cases,
    apiservice.cases,
    overload.cases,
    storage_leader.cases,
    storage_disk.cases,
    storage_unreachable.cases,
    one_server.cases,
    storage.cases,
    unknown.cases,
)
