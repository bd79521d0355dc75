"""How one summary shows times, places and servers."""

from functools import cache

from klog2otel.common.times import MS, iso
from klog2otel.options import ALL_KINDS
from klog2otel.pipeline.coverage import Coverage
from klog2otel.pipeline.presenter import Presenter
from klog2otel.records.provenance import UNKNOWN_COMPONENT, Place, Quote, Server, Writer
from klog2otel.summary.data import Cited
from klog2otel.summary.wording import TimeFormat, quoted, seconds, time_of_day


class Shown:
    def __init__(self, presenter: Presenter, coverage: Coverage) -> None:
        self.presenter, self.coverage = presenter, coverage
        self.zone = coverage.zone(presenter.settings)
        self.servers = presenter.servers.every()
        self._log_label = cache(presenter.log_label)
        self.start = self.iso(coverage.period.start_ns) if coverage.period else None
        self.end = self.iso_if_known(coverage.period.end_ns)
        self._clock = TimeFormat(self.start, self.end)

    @property
    def filters(self) -> list[str]:
        """As they would be typed."""
        settings, flags = self.presenter.settings, []
        for flag, time_ns in (("--since", settings.since_ns), ("--until", settings.until_ns)):
            if time_ns is not None:
                flags.append(f"{flag} {self.iso(time_ns).replace('.000', '')}")
        if length_ns := settings.min_duration_ns:
            flags.append(f"--min-duration {seconds(length_ns // MS).replace(' ', '')}")
        if settings.kinds != ALL_KINDS:
            flags.append(f"--only {','.join(sorted(settings.kinds))}")
        return flags

    def iso(self, time_ns: int) -> str:
        return iso(self.presenter.time(time_ns), self.zone)

    def iso_if_known(self, time_ns: int) -> str | None:
        return self.iso(time_ns) if time_ns else None

    def at(self, time_ns: int) -> str:
        return self._clock.at(self.iso(time_ns))

    def window(self, start_ns: int, end_ns: int) -> str:
        return self._clock.window(self.iso(start_ns), self.iso(end_ns))

    def quote(self, log_text: str, length: int = 200) -> str:
        return quoted(self.presenter.text(log_text), length)

    def line(self, log_text: str) -> str:
        """A stack trace would crowd out the words before it."""
        return self.presenter.text(log_text.partition(' stacktrace="')[0])

    def server_of(self, writer: Writer) -> Server:
        return self.presenter.servers.of(writer)

    def is_same_process(self, one: Writer, other: Writer) -> bool:
        """Over all its restarts. One process, such as k3s, may be several components."""
        shares_unit = one.origin.unit and one.origin.unit == other.origin.unit
        if shares_unit and (one.log, one.origin.host) == (other.log, other.origin.host):
            return True
        return self.server_of(one) == self.server_of(other)

    def peers(self, writer: Writer) -> list[Server]:
        """The servers of its control plane that do the same work, itself included."""
        own = self.server_of(writer)
        kind = own.component, own.control_plane
        return [s for s in self.servers if (s.component, s.control_plane) == kind] or [own]

    def peers_during(self, writer: Writer, start_ns: int, end_ns: int) -> set[Server]:
        """The peers whose logs cover that time. The others can be neither hit nor spared."""
        logging = map(self.server_of, self.coverage.writers_during(start_ns, end_ns))
        return {self.server_of(writer), *logging}.intersection(self.peers(writer))

    def program(self, writer: Writer) -> str:
        """What a sentence calls a process. A file's name is used only to tell two apart."""
        server = self.server_of(writer)
        service = self.service(server)
        if writer.origin.unit and writer.role == "core" and len(self.peers(writer)) == 1:
            return writer.program
        if len(self.peers(writer)) == 1 and not writer.origin.pod:
            return service or "the process"
        name = self.presenter.server_name(server)
        return name if service in name else f"{name} ({service})"

    def service(self, server: Server) -> str:
        """Empty if no line tells which program it is."""
        if given := self.presenter.settings.resource.get("service.name"):
            return given
        return "" if server.component == UNKNOWN_COMPONENT else self.presenter.component(server)

    def cited(self, writer: Writer, place: Place, time_ns: int, number: int | None = None) -> Cited:
        """In a file that is all one line, a block's number or a line's time is what finds it."""
        file = self.presenter.file_label(place.file)
        log = self._log_label(writer, place.file)
        citation, where = f"{file}:{place.line}", log.at_line(place.line)
        if place.file in self.coverage.collapsed_files and (number is not None or time_ns):
            mark = f"at {time_of_day(self.iso(time_ns))}" if number is None else f"Trace[{number}]"
            citation, where = f"{file}, {mark}", f"{log} {mark}".lstrip()
        return {
            "server": self.presenter.server(writer),
            "file": self.presenter.file(place.file),
            "line": place.line,
            "citation": citation,
            "where": where,
        }

    def is_same_line(self, one: Quote, other: Quote) -> bool:
        is_collapsed = one.place.file in self.coverage.collapsed_files
        return one.place == other.place and (not is_collapsed or one.time_ns == other.time_ns)
