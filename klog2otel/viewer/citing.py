"""How the page names a server, a time and a log line. The presenter redacts and shifts them."""

from functools import lru_cache

from klog2otel.pipeline.coverage import Coverage
from klog2otel.pipeline.presenter import Presenter
from klog2otel.records.provenance import (
    CORE,
    UNKNOWN_COMPONENT,
    Place,
    Quote,
    Writer,
    program_called,
)
from klog2otel.viewer.data import LogLine, PageServer, milliseconds


class Citing:
    """A server's name can change until every log is read, so items hold a number in its place."""

    def __init__(self, presenter: Presenter, coverage: Coverage) -> None:
        self.presenter, self._coverage = presenter, coverage
        self._numbers: dict[Writer, int] = {}
        self.label = lru_cache(maxsize=1024)(presenter.log_label)

    def number(self, writer: Writer) -> int:
        return self._numbers.setdefault(writer, len(self._numbers))

    def servers(self) -> list[PageServer]:
        """The server of each number, and then every server, since a quiet one has no number."""
        presenter = self.presenter
        found = [*map(presenter.servers.of, self._numbers), *presenter.servers.every()]
        return [
            PageServer(
                "unknown program" if it.component == UNKNOWN_COMPONENT else presenter.component(it),
                presenter.server_name(it),
                program_called(it.component) in CORE,
                presenter.cluster(it.control_plane),
            )
            for it in found
        ]

    def time(self, time_ns: int) -> float:
        return milliseconds(self.presenter.time(time_ns))

    def citation(self, writer: Writer, place: Place, number: int | None = None) -> str:
        """In a file that is all one line, only a block's number finds anything."""
        label = self.label(writer, place.file)
        if place.file not in self._coverage.collapsed_files:
            return label.at_line(place.line)
        return f"{label} Trace[{number}]" if number is not None else str(label)

    def line(self, writer: Writer, quote: Quote, count: int = 1) -> LogLine:
        log, text = str(self.label(writer, quote.place.file)), self.presenter.text(quote.text)
        time = self.time(quote.time_ns) if quote.time_ns else None
        return LogLine(log, quote.place.line, text, time, count)
