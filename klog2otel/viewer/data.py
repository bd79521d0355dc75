"""What the page's scripts read. assets/types.d.ts describes each field, under these names without
the prefix `Page`.

Times are milliseconds since the epoch, and lengths are milliseconds. The summary's own rows
keep their ISO times.
"""

from typing import Literal

from msgspec import Struct

from klog2otel.summary.data import ErrorRow, Finding

Kind = Literal["request", "datastore", "stall", "startup", "boot", "incident", "mark", "state"]


class _Data(Struct, rename="camel", omit_defaults=True):
    """A field that has its default is left out of the page."""


class PageServer(_Data):
    service: str
    name: str
    is_core: bool
    cluster: str | None = None


class Item(_Data):
    id: str
    kind: Kind
    name: str
    server: int | None
    start: float
    length: float
    failed: bool
    part_of: str | None = None
    client: str | None = None
    path: str | None = None
    status: int | None = None
    split: dict[str, int] | None = None
    holds: list[str] | None = None
    cluster: str | None = None
    note: str | None = None
    is_last: bool = False
    count: int = 1


class LogLine(_Data):
    log: str
    line: int
    text: str
    time: float | None = None
    count: int = 1


class PageSpan(_Data):
    name: str
    parent: int
    start: float
    end: float
    attributes: dict[str, str]
    who: str | None = None
    colour: str | None = None
    inferred: bool = False
    has_gaps: bool = False
    error: str | None = None
    links: list[str] | None = None


class PageDetails(_Data):
    spans: list[PageSpan]
    lines: list[LogLine]
    facts: list[tuple[str, str]]
    citation: str
    source: str | None = None
    error: str | None = None
    incomplete: bool = False
    link: str | None = None


Shown = tuple[Item, PageDetails | None]  # an item, and what selecting it opens


class PageLink(_Data):
    time: float
    server: str
    says: str
    text: str
    citation: str
    count: int = 1
    is_root: bool = False


class PageIncident(_Data):
    id: str
    title: str
    headline: str
    about: str
    recovery: str
    ongoing: bool
    stated: bool
    next: str
    on: str
    start: float
    end: float
    span: tuple[float, float]
    chain: list[PageLink]
    evidence: list[PageLink]
    cluster: str | None = None
    client: str | None = None


class Rates(_Data):
    server: int
    client: str
    bins: list[tuple[float, int, int]]


class Verdict(_Data):
    headline: str
    notes: list[str]
    healthy: bool


class HeatColumn(_Data):
    label: str
    start: float
    end: float


class HeatRow(_Data):
    cluster: str
    cells: list[tuple[str, str, int, int]]


class HeatMap(_Data):
    title: str
    conclusion: str
    legend: str
    columns: list[HeatColumn]
    rows: list[HeatRow]


class Page(_Data):
    heat_map: HeatMap | None
    heading: str
    notes: list[str]
    verdict: Verdict | None
    unseen: list[str]
    markdown: str
    incidents: list[PageIncident]
    findings: list[Finding]
    errors: list[ErrorRow]
    rates: list[Rates]
    rate_step: int
    servers: list[PageServer]
    caveat: str
    spent_on: dict[str, str]
    start: float
    end: float
    zone: str
    zone_offsets: list[tuple[int, int]]
    chunk_size: int


def milliseconds(nanoseconds: int) -> float:
    """Cut to the microsecond, which a JavaScript number can hold."""
    return nanoseconds // 1000 / 1000
