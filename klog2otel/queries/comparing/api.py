"""`compare`: the rows of each kind, and what counts as worse."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from statistics import median_low
from typing import Any, NamedTuple, TypeVar, Unpack

from klog2otel.common.times import MS
from klog2otel.diagnosis.incidents.causes import CAUSES
from klog2otel.errors import OptionError
from klog2otel.options import Options, settle
from klog2otel.pipeline.api import Reading
from klog2otel.pipeline.inputs import Inputs, listed
from klog2otel.queries.comparing.result import Compared, Comparison, Kind, Measures
from klog2otel.queries.comparing.sides import (
    ALL_REQUESTS,
    ALL_SLOW_REQUESTS,
    ClientCount,
    ErrorCount,
    Side,
)
from klog2otel.records.incidents import Incident
from klog2otel.records.operations import SLOW_NS
from klog2otel.records.provenance import AUDIT_LOG, ETCD, KINE
from klog2otel.report import Report
from klog2otel.summary.tallies import Group, Groups

_FEWEST_SAMPLES = 10
_CHANCE = 0.001  # that two like logs differ so much in one row
# What each percentile must reach. One short pause moves the 99th, so that has to be really slow.
_LEAST_MS = {50: 100, 90: 100, 99: SLOW_NS // MS}
_LEAST_MORE_PER_SECOND = 2
_LEAST_MORE_START_MS = 10_000

Item = TypeVar("Item")


def compare(
    before: Inputs,
    after: Inputs,
    *,
    report: Report | None = None,
    jobs: int | None = 1,
    **options: Unpack[Options],
) -> Comparison:
    """Say what differs between two sets of logs. The arguments are those of `read`."""
    before, after = listed(before), listed(after)
    if "-" in before and "-" in after:
        raise OptionError("`-` can stand for only one side")
    settings = settle(options, jobs=jobs)
    old = Side("before", Reading(before, settings, report))
    new = Side("after", Reading(after, settings, report))
    parts = _incidents, _requests, _clients, _errors, _startups, _releases, _flags
    rows = sorted((row for part in parts for row in part(old, new)), key=lambda r: not r["change"])
    return Comparison(
        old.extent(),
        new.extent(),
        [row for row in rows if row["change"] == "regression"],
        [row for row in rows if row["change"] == "improvement"],
        rows,
        list(_not_compared(old, new)),
    )


# What counts as worse


class _Count(NamedTuple):
    events: int
    out_of: float  # seconds, or requests


def _is_more(new: _Count, old: _Count, factor: int = 2) -> bool:
    """Whether something is that many times as frequent, by more than chance and a few samples."""
    if new.events < _FEWEST_SAMPLES or new.events * old.out_of <= factor * old.events * new.out_of:
        return False
    # If nothing had changed, each side would have its share of them. Chernoff bounds the chance.
    total, share = new.events + old.events, new.out_of / (new.out_of + old.out_of)
    pairs = (new.events, share), (old.events, 1 - share)
    surprise = sum(count * math.log(count / (total * part)) for count, part in pairs if count)
    return surprise > -math.log(_CHANCE)


def _has_grown(count: int, usual: int, side: Side, other: Side) -> bool:
    """One burst looks more frequent in a shorter log, so the count has to grow as the rate does."""
    return count > 2 * usual and _is_more(_Count(count, side.seconds), _Count(usual, other.seconds))


def _is_slower(new: Group | None, old: Group | None) -> bool:
    if not (new and old):
        return False
    if _is_more(_Count(new.failed, new.count), _Count(old.failed, old.count)):
        return True
    for percent, least_ms in _LEAST_MS.items():
        limit = max(least_ms, 2 * old.percentiles(percent)[0])
        if new.percentiles(percent)[0] >= limit:
            if _is_more(_at_least(limit, new), _at_least(limit, old), factor=1):
                return True
    return False


def _at_least(limit_ms: int, group: Group) -> _Count:
    return _Count(sum(n for ms, n in group.lengths_ms.items() if ms >= limit_ms), group.count)


# The rows of each kind


def _rows(
    kind: Kind,
    sides: tuple[Side, Side],
    items: Callable[[Side], Mapping[Any, Item]],
    name: Callable[[Any, Item], str],
    measures: Callable[[Item, Side], Measures],
    is_worse: Callable[[Item | None, Item | None, Side, Side], bool] = lambda *_: False,
) -> Iterator[Compared]:
    """`is_worse` is given what one side has, what the other has, and then those two sides."""
    old, new = sides
    before, after = items(old), items(new)
    for key, either in {**after, **before}.items():
        was, now = before.get(key), after.get(key)
        has_worsened, has_improved = is_worse(now, was, new, old), is_worse(was, now, old, new)
        yield {
            "kind": kind,
            "name": name(key, either),
            "before": None if was is None else measures(was, old),
            "after": None if now is None else measures(now, new),
            "change": "regression" if has_worsened else "improvement" if has_improved else None,
        }


def _incidents(old: Side, new: Side) -> Iterator[Compared]:
    def is_worse(own: list[Incident] | None, _: object, side: Side, other: Side) -> bool:
        if not own:
            return False
        alike = [it for its in other.incidents.values() for it in its if _may_be_same(own[0], it)]
        if not alike:
            return any(_could_show(other, incident, side) for incident in own)
        hit, usual = (sum(it.request_count for it in incidents) for incidents in (own, alike))
        return side.logs == other.logs and _has_grown(hit, usual, side, other)

    def name(key: tuple[str, str], _: object) -> str:
        return key[0].replace("_", " ") + (key[1] and f": {new.presenter.name(key[1])}")

    def measures(incidents: list[Incident], _: Side) -> Measures:
        return {
            "cause": incidents[0].cause,
            "episodes": sum(incident.episodes for incident in incidents),
            "requests": sum(incident.request_count for incident in incidents),
            "failed_requests": sum(incident.failed_request_count for incident in incidents),
        }

    return _rows("incident", (old, new), lambda side: side.incidents, name, measures, is_worse)


def _may_be_same(one: Incident, other: Incident) -> bool:
    """Fewer logs tell the same trouble by a vaguer cause, such as `storage` for `storage_disk`."""
    cause, its = CAUSES[one.cause], CAUSES[other.cause]
    if cause is not its:
        is_at_same_time = one.start_ns <= other.end_ns and other.start_ns <= one.end_ns
        is_akin = cause.refines == its.name or its.refines == cause.name
        if not (cause.is_known and its.is_known):  # some releases' audit logs tell more
            is_akin = all(it.request_count and not it.deaths for it in (one, other))
        return is_akin or (is_at_same_time and (one.is_vague or other.is_vague))
    if one.error and other.error and one.error.name != other.error.name:
        return False
    if cause.told_apart_by == "component":
        return one.writer.component == other.writer.component
    return cause.told_apart_by != "culprit" or one.culprit == other.culprit


def _could_show(side: Side, incident: Incident, found_in: Side) -> bool:
    """Whether it has the kind of log that showed the cause, or would show the slow requests."""
    root = incident.evidence[0]
    sees_requests = side.has_requests or side.shows_blocks
    if incident.request_count and sees_requests:
        return True
    if root.quote.place.file in found_in.audit_files:
        return AUDIT_LOG in side.logs
    is_request = root.kind is None and root.writer.component not in (ETCD, KINE)
    return root.writer.component in side.logs and (sees_requests or not is_request)


def _requests(old: Side, new: Side) -> Iterator[Compared]:
    """All requests with all requests, or else blocks with blocks."""

    def rows(
        kind: Kind,
        groups: Callable[[Side], Groups[str]],
        is_worse: Callable[[Group | None, Group | None, Side, Side], bool],
    ) -> Iterator[Compared]:
        def items(side: Side) -> dict[str, Group]:
            largest = sorted(groups(side).by_key().items(), key=lambda pair: -pair[1].total_ms)
            return {name: group for name, group in largest if name}

        return _rows(kind, (old, new), items, name, measures, is_worse)

    def name(key: str, _: object) -> str:
        return key if key in (ALL_REQUESTS, ALL_SLOW_REQUESTS) else new.presenter.text(key)

    def measures(group: Group, side: Side) -> Measures:
        lengths = zip(("p50_ms", "p90_ms", "p99_ms"), group.percentiles(50, 90, 99), strict=True)
        counts = {"count": group.count, "failed": group.failed}
        return {**counts, "per_second": _rate(group.count, side.seconds), **dict(lengths)}

    def are_more_or_slower(own: Group | None, its: Group | None, side: Side, other: Side) -> bool:
        def slow(group: Group | None, where: Side) -> _Count:
            return _Count(_at_least(_LEAST_MS[50], group).events if group else 0, where.seconds)

        return _is_more(slow(own, side), slow(its, other)) or _is_slower(own, its)

    if old.has_requests and new.has_requests:
        yield from rows("request", lambda s: s.requests, lambda own, its, *_: _is_slower(own, its))
    elif old.shows_blocks and new.shows_blocks:
        yield from rows("slow", lambda side: side.blocks, are_more_or_slower)
    if old.logs & new.logs & {ETCD, KINE}:
        yield from rows("slow", lambda side: side.store, are_more_or_slower)


def _clients(old: Side, new: Side) -> Iterable[Compared]:
    def items(side: Side) -> dict[tuple[str, str], ClientCount]:
        return dict(sorted(side.clients.items(), key=lambda pair: -pair[1].count))

    def name(key: tuple[str, str], _: object) -> str:
        client, user = new.presenter.client(key[0]) or "(unnamed)", new.presenter.user(key[1])
        return f"{client} as {user}" if user else client

    def measures(client: ClientCount, side: Side) -> Measures:
        return {"count": client.count, "per_second": _rate(client.count, side.audited_seconds)}

    def is_worse(own: ClientCount | None, its: ClientCount | None, side: Side, other: Side) -> bool:
        lasting = _Count(own.count - sum(own.busiest) if own else 0, side.audited_seconds)
        usual = _Count(its.count if its else 0, other.audited_seconds)
        more = lasting.events / lasting.out_of - usual.events / usual.out_of
        return more >= _LEAST_MORE_PER_SECOND and _is_more(lasting, usual)

    if not (old.audited_seconds and new.audited_seconds):
        return []
    return _rows("client", (old, new), items, name, measures, is_worse)


def _errors(old: Side, new: Side) -> Iterator[Compared]:
    def items(side: Side) -> dict[tuple[str, str], ErrorCount]:
        most_first = sorted(side.errors().items(), key=lambda pair: -pair[1].count)
        return {key: errors for key, errors in most_first if key[0] in old.logs & new.logs}

    def name(key: tuple[str, str], errors: ErrorCount) -> str:
        return f"{new.log_name(key[0])}: {new.presenter.text(errors.first.example.text)}"

    def measures(errors: ErrorCount, side: Side) -> Measures:
        place = errors.first.example.place
        return {
            "count": errors.count,
            "per_second": _rate(errors.count, side.seconds),
            "citation": f"{side.presenter.file_label(place.file)}:{place.line}",
        }

    def is_worse(own: ErrorCount | None, its: ErrorCount | None, side: Side, other: Side) -> bool:
        return _has_grown(own.outside_starts if own else 0, its.count if its else 0, side, other)

    return _rows("error", (old, new), items, name, measures, is_worse)


def _startups(old: Side, new: Side) -> Iterator[Compared]:
    def items(side: Side) -> dict[tuple[str, str], list[int]]:
        api_first = sorted(side.phases_ms.items(), key=lambda p: ("api" not in p[0][0], p[0][0]))
        return {key: lengths for key, lengths in api_first if key[0] in started}

    def name(key: tuple[str, str], _: object) -> str:
        return f"{new.presenter.name(key[0])} start" + (key[1] and f": {key[1]}")

    def measures(lengths: list[int], _: Side) -> Measures:
        return {"count": len(lengths), "p50_ms": median_low(lengths)}

    def is_worse(own: list[int] | None, its: list[int] | None, *_: Side) -> bool:
        """A log holds few starts, so each one has to be far longer than all of the other side."""
        return bool(own and its and min(own) >= max(3 * max(its), max(its) + _LEAST_MORE_START_MS))

    started = {key[0] for key in old.phases_ms} & {key[0] for key in new.phases_ms}
    return _rows("startup", (old, new), items, name, measures, is_worse)


def _releases(old: Side, new: Side) -> Iterator[Compared]:
    def items(side: Side) -> dict[str, set[str]]:
        releases = defaultdict(set)
        for writer in (program.writer for program in side.coverage.programs):
            if writer.version:
                releases[writer.component].add(side.presenter.service(writer).rpartition(" ")[2])
        return dict(sorted(releases.items()))

    return _rows(
        "release",
        (old, new),
        items,
        lambda component, _: new.presenter.name(component),
        lambda releases, _: {"value": ", ".join(sorted(releases))},
    )


def _flags(old: Side, new: Side) -> Iterable[Compared]:
    """Those that differ, of the components whose flags both sides have logged."""

    def logged(side: Side) -> dict[tuple[str, str], set[str]]:
        flags = defaultdict(set)
        writers = (program.writer for program in side.coverage.programs)
        components = {writer.log: writer.component for writer in writers if not writer.is_unknown}
        for log in components.keys() & side.flags.keys():
            for name, value in side.flags[log].items():
                flags[components[log], name].add(value)
        return dict(sorted(flags.items()))

    def items(side: Side) -> dict[tuple[str, str], tuple[str, set[str]]]:
        own, its = (before, after) if side is old else (after, before)
        both = {component for component, _ in its}
        return {k: (k[1], v) for k, v in own.items() if k[0] in both and v != its.get(k)}

    def name(key: tuple[str, str], _: object) -> str:
        return f"{new.presenter.name(key[0])} {new.presenter.text(f'{key[1]}=')[:-1]}"

    def measures(flag: tuple[str, set[str]], side: Side) -> Measures:
        values = (side.presenter.field(flag[0], value)[1] for value in sorted(flag[1]))
        return {"value": ", ".join(values)}

    before, after = logged(old), logged(new)
    rows = _rows("flag", (old, new), items, name, measures)
    return sorted(rows, key=lambda row: not (row["before"] and row["after"]))


def _not_compared(old: Side, new: Side) -> Iterator[str]:
    if not (old.has_requests and new.has_requests):
        lacking = " and ".join(side.label for side in (old, new) if not side.has_requests)
        if old.shows_blocks and new.shows_blocks:
            yield f"Quick requests and clients, for want of an audit log {lacking}."
        else:
            yield "Requests and clients. They take an audit log on both sides, or Trace blocks."
    for side, other in ((old, new), (new, old)):
        if alone := sorted(side.logs - other.logs - {AUDIT_LOG}):
            yield f"{', '.join(map(side.log_name, alone))}: given only {side.label}."
    if bool(old.phases_ms) != bool(new.phases_ms):
        yield f"Startups, since only the logs {(old if old.phases_ms else new).label} have one."


def _rate(count: int, length_seconds: float) -> float:
    return float(f"{count / length_seconds:.3g}")
