"""What the logs cover: their time, their zone and their services."""

from datetime import UTC, tzinfo

from klog2otel.options import Settings
from klog2otel.records.provenance import LogRead, Writer

_MAX_SERVICES = 1000


class Coverage:
    def __init__(self) -> None:
        self.start_ns: int | None = None
        self.end_ns: int | None = None
        self.zone_assumed = False
        self.writers: dict[tuple[str, str], Writer] = {}  # one for each component and version
        self._zones: set[tzinfo] = set()

    def add(self, writer: Writer, start_ns: int, end_ns: int) -> None:
        self.start_ns = min(self.start_ns or start_ns, start_ns)
        self.end_ns = max(self.end_ns or end_ns, end_ns)
        if len(self.writers) < _MAX_SERVICES:
            self.writers.setdefault((writer.component, writer.version or ""), writer)

    def add_log(self, log: LogRead) -> None:
        self.zone_assumed |= log.zone_assumed
        if log.zone:
            self._zones.add(log.zone)

    def zone(self, settings: Settings) -> tzinfo:
        """Logs in several zones are shown in UTC."""
        return settings.zone or (next(iter(self._zones)) if len(self._zones) == 1 else UTC)
