"""From files to units: the logs of one control plane and one time, which are one task."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from itertools import chain
from typing import Literal, NamedTuple

from msgspec import structs

from klog2otel.batch.survey import Log, is_telling
from klog2otel.common import times
from klog2otel.common.times import HOUR, MINUTE, WIDEST_OFFSET
from klog2otel.diagnosis.plane.division import folders_of, linked
from klog2otel.options import Settings
from klog2otel.pipeline.clusters import by_cluster, cluster_of, planes_in
from klog2otel.records.starts import LONGEST_BACK_OFF_NS
from klog2otel.records.surveys import Survey
from klog2otel.report import Notice, Report
from klog2otel.sources.discovery import Location, locate
from klog2otel.sources.rotation import in_rotation_order, log_name

Join = Literal["auto", "folder", "all", "none"]
_ENOUGH_OVERLAP = 5 * MINUTE  # less than this is only an untidy change from one day to the next
_NEARBY = MINUTE  # short logs of different components need not quite overlap


class Unit(NamedTuple):
    files: list[Location]
    plane: str = ""  # its name, if the logs come from several


def files_in(names: list[str], avoid: list[str], report: Report) -> list[Location]:
    def on_fault(name: str, cause: str) -> None:
        report.add(Notice("error", cause, name))

    files = {}
    for file in locate(names, on_fault, avoid):
        if file.regular:
            files[file.address] = file
        else:
            on_fault(file.name, "import cannot resume a pipe or a device")
    return list(files.values())


def units_of(
    files: list[Location],
    join: Join,
    survey_all: Callable[[list[Log]], dict[str, list[Survey]]],
    settings: Settings,
    report: Report,
) -> list[Unit]:
    by_cluster([file.source() for file in files], settings)  # refuses a pattern that fits nothing
    logs = in_rotation_order(files, lambda file: file.name)
    if join == "none":
        return list(map(Unit, logs))
    if join == "all":
        return [Unit(files)] if files else []
    folders = folders_of(log_name(log[-1].name) for log in logs)
    # The logs that are read together in any case: those of a layout, or of a bundle.
    sites: defaultdict[tuple[str | None, str, str], list[Log]] = defaultdict(list)
    for log in logs:
        folder = folders[name := log_name(log[-1].name)]
        cluster = cluster_of(name, None, settings)
        sites[cluster, folder.path, "" if folder.is_layout else name].append(log)
    scopes: defaultdict[object, list[list[Log]]] = defaultdict(list)
    for (cluster, path, _), site in sites.items():
        scopes[cluster, path if join == "folder" else ""].append(site)
    wanted = [
        log
        for scope in scopes.values()
        if len(scope) > 1
        for site in scope
        for log in site
        if len(site) == 1 or is_telling(settings.arguments.beneath(log[-1].name))
    ]
    surveys = survey_all(wanted)
    return [unit for scope in scopes.values() for unit in _units(scope, surveys, settings, report)]


def _units(
    sites: list[list[Log]], surveys: dict[str, list[Survey]], settings: Settings, report: Report
) -> Iterator[Unit]:
    """Within each control plane, the sites that tell of the same time. A new day is then read on
    its own."""
    of_sites = [[s for log in site for s in surveys.get(log[-1].name, ())] for site in sites]
    site_of = {survey.log: site for site, own in enumerate(of_sites) for survey in own}
    planes = planes_in(chain(*of_sites), settings, report)
    groups: list[list[tuple[int, int]]] = [[] for _ in sites]
    for number, plane in enumerate(planes):
        own = sorted({site_of[survey.log] for survey in plane.logs})
        for group in _overlapping([_merged(of_sites[site]) for site in own]):
            for index in group:
                groups[own[index]].append((number, group[0]))
    for together in linked(range(len(sites)), groups.__getitem__):
        names = {planes[number].name for site in together for number, _ in groups[site]}
        files = [file for site in together for log in sites[site] for file in log]
        yield Unit(files, names.pop() if len(names) == 1 < len(planes) else "")


def _merged(surveys: list[Survey]) -> Survey:
    timed = [survey for survey in surveys if survey.authors] or surveys
    return structs.replace(
        min(timed, key=lambda survey: survey.start_ns),
        end_ns=max(survey.end_ns for survey in timed),
        authors=set().union(*(survey.authors for survey in timed)),
    )


def _overlapping(surveys: list[Survey]) -> list[list[int]]:
    """Groups of indexes into `surveys`."""
    timed = {log: survey for log, survey in enumerate(surveys) if survey.authors}
    periods = [*timed.items(), *_in_other_years(timed)]
    partners: list[list[int]] = [[log] for log in range(len(surveys))]
    for one, other in _pairs([*periods, *_in_other_zones(periods)]):
        partners[other].append(one)
    return linked(range(len(surveys)), partners.__getitem__)


def _in_other_years(surveys: Mapping[int, Survey]) -> Iterator[tuple[int, Survey]]:
    """A year that the ends of a log do not show may yet show in its middle."""
    ends = (time for survey in surveys.values() for time in (survey.start_ns, survey.end_ns))
    years = {times.to_datetime(time).year for time in ends}
    for log, survey in surveys.items():
        month = times.to_datetime(survey.start_ns).replace(day=1)
        for year in years - {month.year} if survey.year_assumed else ():
            shift = (month.replace(year=year) - month) // timedelta(hours=1) * HOUR
            start, end = survey.start_ns + shift, survey.end_ns + shift
            yield log, structs.replace(survey, start_ns=start, end_ns=end)


def _in_other_zones(periods: list[tuple[int, Survey]]) -> Iterator[tuple[int, Survey]]:
    """A log that names no zone, and misses all those that do by hours, may be in local time."""
    zoned = [survey for _, survey in periods if not survey.zone_assumed]
    for log, survey in periods:
        if survey.zone_assumed:
            near = [other for other in zoned if _overlap(survey, other) >= -WIDEST_OFFSET]
            if not any(_belong_together(survey, other) for other in near):
                yield from ((log, other) for other in near)


def _pairs(periods: list[tuple[int, Survey]]) -> Iterator[tuple[int, int]]:
    recent: list[tuple[int, Survey]] = []
    for log, survey in sorted(periods, key=lambda period: period[1].start_ns):
        recent = [p for p in recent if p[1].end_ns >= survey.start_ns - LONGEST_BACK_OFF_NS]
        yield from ((other, log) for other, its in recent if _belong_together(its, survey))
        recent.append((log, survey))


def _belong_together(one: Survey, other: Survey) -> bool:
    later = max(one, other, key=lambda survey: survey.start_ns)
    overlap = _overlap(one, other)
    if later.shows_start:
        return overlap >= -LONGEST_BACK_OFF_NS
    shorter = min(one.end_ns - one.start_ns, other.end_ns - other.start_ns)
    return overlap + _NEARBY * (one.authors != other.authors) >= min(_ENOUGH_OVERLAP, shorter // 2)


def _overlap(one: Survey, other: Survey) -> int:
    """Negative for a gap."""
    return min(one.end_ns, other.end_ns) - max(one.start_ns, other.start_ns)
