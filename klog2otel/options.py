"""The options that every way of reading takes, and their validation."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Literal, NamedTuple, TypedDict, get_args
from urllib.parse import unquote

from klog2otel.common import times
from klog2otel.common.arguments import Arguments, cluster_pattern
from klog2otel.common.text import shortened, well_formed
from klog2otel.common.workers import core_count
from klog2otel.errors import OptionError

Kind = Literal["blocks", "startup", "stalls", "requests", "etcd", "boot", "incidents"]

ALL_KINDS: frozenset[Kind] = frozenset(get_args(Kind))

_TIME_OF_DAY = re.compile(r"(\d\d?)(:\d\d.*)", re.ASCII).fullmatch
_LENGTH = re.compile(
    r"-?(?=.)(?:(\d{1,4})d)?((?:\d{1,9}(?:\.\d{1,9})?[hms]){0,3})", re.ASCII
).fullmatch

_MOST_JOBS_BY_DEFAULT = 8  # one process diagnoses, so more readers only take memory


class Options(TypedDict, total=False):
    """Keyword arguments of `read`, `summarize`, `render_page` and `import_archive`."""

    timezone: str | tzinfo | None
    year: int | None
    service_name: str | None
    resource: Mapping[str, str] | None
    since: str | datetime | timedelta | None
    until: str | datetime | timedelta | None
    cluster_from: str | None
    min_duration: str | timedelta | None
    only: str | Collection[str] | None
    shift_to_now: bool
    redact: bool


class Jobs(NamedTuple):
    """The processes that share the work."""

    most: int = 1
    only_if_large: bool = False  # a small input is read in one process all the same


class Query(NamedTuple):
    """What `top` and `show` ask of the readers. Watches and all `HTTP` lines are then counted."""

    is_itemized: bool = False  # a request is counted with its address and its object
    only_counts: bool = False  # so no slow or failed audit event becomes an operation
    lines_between: tuple[int, int] | None = None  # every line of that time is passed on


@dataclass(frozen=True)
class Settings:
    """Options after validation, with the environment applied."""

    zone: tzinfo | None
    year: int | None
    resource: Mapping[str, str]
    since_ns: int | None
    until_ns: int | None
    min_duration_ns: int
    kinds: frozenset[Kind]
    shift_to_now: bool
    redaction_key: bytes | None
    jobs: Jobs
    keeps_text: bool  # a block's own lines, which only `read` and the page pass on
    arguments: Arguments = field(default_factory=Arguments)
    query: Query | None = None
    cluster_from: re.Pattern[str] | None = None
    shift_ns: int = 0
    # A time of day stands here until the logs have shown its date.
    since_clock: time | None = None
    until_clock: time | None = None
    assumes_utc: bool = False  # for a date in --since or --until that has no zone

    @property
    def asked_range(self) -> range | None:
        """The instants from --since to --until; None if neither is given."""
        if self.since_ns or self.until_ns:
            return range(self.since_ns or 0, (self.until_ns or times.END_OF_TIME - 2) + 1)
        return None

    @property
    def lacks_date(self) -> bool:
        return self.since_clock is not None or self.until_clock is not None

    def require_dates(self, why: str) -> None:
        """Refuse a time of day where the logs cannot be read first to learn its date."""
        if self.lacks_date:
            flag = "--until" if self.since_clock is None else "--since"
            raise OptionError(f"{flag} needs a date, such as 2026-04-16T16:54:00Z, since {why}")


def settle(
    options: Options,
    jobs: int | None = 1,
    keeps_text: bool = False,
) -> Settings:
    if unknown := set(options) - set(Options.__annotations__):
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    zone = _zone(options.get("timezone"))
    year = options.get("year")
    if year is not None and not 2000 <= year <= 2199:
        raise OptionError(f"--year {year}: give a year from 2000 to 2199")
    moments = _moment("--since", options.get("since")), _moment("--until", options.get("until"))
    since, until = (
        times.from_datetime(m.replace(tzinfo=m.tzinfo or zone or UTC))
        if isinstance(m, datetime)
        else m
        for m in moments
    )
    if isinstance(since, int) and isinstance(until, int) and since > until:
        raise OptionError("--since is later than --until")
    key = None
    if options.get("redact"):
        from klog2otel.common.files import redaction_key

        key = redaction_key()
    return Settings(
        zone=zone,
        year=year,
        resource=_resource(options.get("service_name"), options.get("resource") or {}),
        since_ns=since if isinstance(since, int) else None,
        until_ns=until if isinstance(until, int) else None,
        min_duration_ns=duration_option("--min-duration", options.get("min_duration")),
        kinds=_kinds(options.get("only")) or ALL_KINDS,
        shift_to_now=bool(options.get("shift_to_now")),
        redaction_key=key,
        jobs=_jobs(jobs),
        keeps_text=keeps_text,
        cluster_from=cluster_pattern(given) if (given := options.get("cluster_from")) else None,
        since_clock=since if isinstance(since, time) else None,
        until_clock=until if isinstance(until, time) else None,
        assumes_utc=not zone and any(isinstance(m, datetime) and not m.tzinfo for m in moments),
    )


def pairs_in_variable(name: str) -> dict[str, str]:
    """Read an OTEL_* list, `k=v,k=v`. The error leaves the text out: it may hold a secret."""
    pairs = {}
    for item in filter(str.strip, os.environ.get(name, "").split(",")):
        key, equals, value = item.partition("=")
        if not equals or not key.strip():
            raise OptionError(f"{name} is not a list of the form key=value,key=value")
        pairs[unquote(key.strip())] = unquote(value.strip())
    return pairs


def duration_option(flag: str, value: str | timedelta | None) -> int:
    if isinstance(value, timedelta):
        return value // timedelta(microseconds=1) * 1000
    duration = 0 if value in (None, "0") else times.parse_duration(str(value))
    if duration is None or duration < 0:
        raise OptionError(f"{flag} {value!r}: give a duration with a unit, such as 500ms or 2s")
    return duration


def _jobs(count: int | None) -> Jobs:
    if count is None:
        return Jobs(min(core_count(), _MOST_JOBS_BY_DEFAULT), only_if_large=True)
    if count < 1:
        raise OptionError("--jobs must be at least 1")
    return Jobs(count)


def _zone(value: str | tzinfo | None) -> tzinfo | None:
    if not isinstance(value, str):
        return value
    if (offset := times.parse_offset(value)) is not None:
        return times.fixed_zone(offset)
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(value)
    except (KeyError, ValueError, OSError):
        raise OptionError(
            f"--timezone {value!r}: give an IANA name such as Asia/Kolkata, or an offset: +05:30"
        ) from None


def _moment(flag: str, value: str | datetime | timedelta | None) -> int | datetime | time | None:
    if value is None:
        return None
    if (length_ns := _length_ns(value)) is not None:
        return max(times.from_datetime(datetime.now(UTC)) - length_ns, 0)
    assert not isinstance(value, timedelta)
    try:
        if isinstance(value, str) and (clock := _TIME_OF_DAY(value.strip())):
            return time.fromisoformat(clock[1].zfill(2) + clock[2])
        return datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        raise OptionError(
            f"{flag} {value!r}: give a time such as 2026-04-16T16:54:00Z, a time of day such as"
            " 16:54, or a length before now such as 90s, 10m, 1h30m or 2d"
        ) from None


def _length_ns(value: str | datetime | timedelta) -> int | None:
    """Go's form, with days. journalctl's minus sign may stand before it."""
    if isinstance(value, timedelta):
        return abs(value) // timedelta(microseconds=1) * 1000
    if not (isinstance(value, str) and (length := _LENGTH(value.strip()))):
        return None
    rest = times.parse_duration(length[2] or "0s")
    return None if rest is None else int(length[1] or 0) * times.DAY + rest


def _kinds(only: str | Collection[str] | None) -> frozenset[Kind]:
    given = [only] if isinstance(only, str) else only or ()
    names = {name for item in given for name in item.split(",")}
    if unknown := names - {*ALL_KINDS, "all"}:
        raise OptionError(f"--only {min(unknown)!r}: choose {', '.join(get_args(Kind))} or all")
    return frozenset(kind for kind in ALL_KINDS if kind in names or "all" in names)


def _resource(service_name: str | None, given: Mapping[str, str]) -> dict[str, str]:
    merged = {
        **_environment_resource(),
        **_named(os.environ.get("OTEL_SERVICE_NAME")),
        **given,
        **_named(service_name),
    }
    if not merged.get("service.name"):
        merged.pop("service.name", None)
    return {well_formed(k): shortened(well_formed(str(v)), 4096) for k, v in merged.items()}


def _named(service_name: str | None) -> dict[str, str]:
    return {"service.name": service_name} if service_name else {}


def _environment_resource() -> dict[str, str]:
    try:
        return pairs_in_variable("OTEL_RESOURCE_ATTRIBUTES")
    except OptionError as error:
        import logging

        # The OpenTelemetry specification: drop a malformed list whole, and say so.
        logging.getLogger("klog2otel").warning("%s; it is ignored", error)
        return {}
