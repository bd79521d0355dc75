"""`compare`: the rows of each kind, and what counts as worse."""

import math
from collections.abc import Callable, Hashable, Iterator
from statistics import median_low
from typing import NamedTuple, Unpack

from klog2otel.common.times import MS
from klog2otel.diagnosis.incidents.causes import CAUSES
from klog2otel.errors import OptionError
from klog2otel.options import Options, settle
from klog2otel.pipeline.api import Reading
from klog2otel.pipeline.inputs import Inputs, listed
from klog2otel.queries.comparing.result import Compared, Comparison, Kind, Measures
from klog2otel.queries.comparing.sides import ALL_REQUESTS, ALL_SLOW_REQUESTS, Side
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
    rows = sorted(_rows(old, new), key=lambda row: not row["change"])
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


def _is_slower(new: Group, old: Group) -> bool:
    if _is_more(_Count(new.failed, new.count), _Count(old.failed, old.count)):
        return True
    for percent, least_ms in _LEAST_MS.items():
        limit = max(least_ms, 2 * old.percentiles(percent)[0])
        if new.percentiles(percent)[0] >= limit:
            slow, usual = (_Count(_at_least(limit, group), group.count) for group in (new, old))
            if _is_more(slow, usual, factor=1):
                return True
    return False


def _at_least(limit_ms: int, group: Group) -> int:
    return sum(count for length, count in group.lengths_ms.items() if length >= limit_ms)


# The rows of each kind


class _Half(NamedTuple):
    """What one side has of a row."""

    key: Hashable
    name: str
    measures: Measures
    is_worse: bool = False  # than on the other side


def _rows(old: Side, new: Side) -> Iterator[Compared]:
    for kind, halves in _comparable(old, new):
        before = {half.key: half for half in halves(old, new)}
        after = {half.key: half for half in halves(new, old)}
        for key, either in (after | before).items():
            was, now = before.get(key), after.get(key)
            has_worsened, has_improved = now and now.is_worse, was and was.is_worse
            yield {
                "kind": kind,
                "name": either.name,
                "before": was.measures if was else None,
                "after": now.measures if now else None,
                "change": "regression" if has_worsened else "improvement" if has_improved else None,
            }


def _comparable(
    old: Side, new: Side
) -> Iterator[tuple[Kind, Callable[[Side, Side], Iterator[_Half]]]]:
    """Each function is given the side to measure, and then the other."""
    yield "incident", _incidents
    if old.has_requests and new.has_requests:
        yield "request", _requests
    elif old.shows_blocks and new.shows_blocks:
        yield "slow", lambda side, other: _slow(side.blocks, other.blocks, side, other)
    if old.logs & new.logs & {ETCD, KINE}:
        yield "slow", lambda side, other: _slow(side.store, other.store, side, other)
    if old.audited_seconds and new.audited_seconds:
        yield "client", _clients
    yield "error", _errors
    yield "startup", _startups
    yield "release", _releases
    yield "flag", _flags


def _incidents(side: Side, other: Side) -> Iterator[_Half]:
    for (cause, culprit), own in side.incidents.items():
        hit = sum(incident.request_count for incident in own)
        alike = [it for its in other.incidents.values() for it in its if _may_be_same(own[0], it)]
        if alike:
            usual = sum(incident.request_count for incident in alike)
            is_worse = side.logs == other.logs and _has_grown(hit, usual, side, other)
        else:
            is_worse = any(_could_show(other, incident, side) for incident in own)
        name = cause.replace("_", " ") + (culprit and f": {side.presenter.name(culprit)}")
        measures = {
            "cause": cause,
            "episodes": sum(incident.episodes for incident in own),
            "requests": hit,
            "failed_requests": sum(incident.failed_request_count for incident in own),
        }
        yield _Half((cause, culprit), name, measures, is_worse)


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


def _requests(side: Side, other: Side) -> Iterator[_Half]:
    usual = other.requests.by_key()
    for name, group in _largest_first(side.requests):
        yield _group(name, group, side, name in usual and _is_slower(group, usual[name]))


def _slow(own: Groups[str], its: Groups[str], side: Side, other: Side) -> Iterator[_Half]:
    """Where only the slow ones are logged, it is also worse if they are more."""
    usual = its.by_key()
    for name, group in _largest_first(own):
        now, then = (_at_least(_LEAST_MS[50], it) for it in (group, usual.get(name, Group())))
        are_more = _is_more(_Count(now, side.seconds), _Count(then, other.seconds))
        are_slower = name in usual and _is_slower(group, usual[name])
        yield _group(name, group, side, are_more or are_slower)


def _largest_first(groups: Groups[str]) -> list[tuple[str, Group]]:
    named = [(name, group) for name, group in groups.by_key().items() if name]
    return sorted(named, key=lambda pair: -pair[1].total_ms)


def _group(name: str, group: Group, side: Side, is_worse: bool) -> _Half:
    shown = name if name in (ALL_REQUESTS, ALL_SLOW_REQUESTS) else side.presenter.text(name)
    rate = _rate(group.count, side.seconds)
    measures = {"count": group.count, "failed": group.failed, "per_second": rate}
    measures |= zip(("p50_ms", "p90_ms", "p99_ms"), group.percentiles(50, 90, 99), strict=True)
    return _Half(name, shown, measures, is_worse)


def _clients(side: Side, other: Side) -> Iterator[_Half]:
    for key, count in side.clients.most_common():
        lasting = _Count(count - sum(side.bursts[key]), side.audited_seconds)
        usual = _Count(other.clients[key], other.audited_seconds)
        more = lasting.events / lasting.out_of - usual.events / usual.out_of
        is_worse = more >= _LEAST_MORE_PER_SECOND and _is_more(lasting, usual)
        client, user = side.presenter.client(key[0]) or "(unnamed)", side.presenter.user(key[1])
        measures = {"count": count, "per_second": _rate(count, side.audited_seconds)}
        yield _Half(key, f"{client} as {user}" if user else client, measures, is_worse)


def _errors(side: Side, other: Side) -> Iterator[_Half]:
    for key, errors in sorted(side.errors.items(), key=lambda pair: -pair[1].count):
        if (component := key[0]) not in side.logs & other.logs:
            continue
        example, usual = errors.example, other.errors[key].count if key in other.errors else 0
        name = f"{side.log_name(component)}: {side.presenter.text(example.text)}"
        measures = {
            "count": errors.count,
            "per_second": _rate(errors.count, side.seconds),
            "citation": f"{side.presenter.file_label(example.place.file)}:{example.place.line}",
        }
        yield _Half(key, name, measures, _has_grown(errors.outside_starts, usual, side, other))


def _startups(side: Side, other: Side) -> Iterator[_Half]:
    """A log holds few starts, so each one has to be far longer than all of the other side."""
    api_first = sorted(side.phases_ms, key=lambda key: ("api" not in key[0], key[0]))
    for component, phase in api_first:
        if (component, "") in other.phases_ms:
            own, its = side.phases_ms[component, phase], other.phases_ms.get((component, phase))
            is_worse = its and min(own) >= max(3 * max(its), max(its) + _LEAST_MORE_START_MS)
            name = f"{side.presenter.name(component)} start" + (phase and f": {phase}")
            measures = {"count": len(own), "p50_ms": median_low(own)}
            yield _Half((component, phase), name, measures, bool(is_worse))


def _releases(side: Side, _: Side) -> Iterator[_Half]:
    writers = [program.writer for program in side.coverage.programs if program.writer.version]
    for component in sorted({writer.component for writer in writers}):
        services = (side.presenter.service(it) for it in writers if it.component == component)
        releases = sorted({service.rpartition(" ")[2] for service in services})
        yield _Half(component, side.presenter.name(component), {"value": ", ".join(releases)})


def _flags(side: Side, other: Side) -> Iterator[_Half]:
    """Those that differ, of the components whose flags both sides have logged."""
    presenter, components = side.presenter, {component for component, _ in other.flags}
    for key in sorted(side.flags, key=lambda key: (key not in other.flags, key)):
        (component, flag), values = key, side.flags[key]
        if component in components and values != other.flags.get(key):
            name = f"{presenter.name(component)} {presenter.text(f'{flag}=')[:-1]}"
            shown = (presenter.field(flag, value)[1] for value in sorted(values))
            yield _Half(key, name, {"value": ", ".join(shown)})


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
