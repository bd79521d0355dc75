"""A Summary as one screen of text."""

import textwrap
from collections.abc import Iterator, Sequence

from klog2otel.common.text import NO_BLOCKS, counted, printable, shortened
from klog2otel.summary.findings import short_cause
from klog2otel.summary.result import Summary
from klog2otel.summary.wording import clock, day_and_clock, seconds

_WIDTH = 100
_LABEL_WIDTH = 10
_CAUSE_NAMES = {
    "storage_inferred": "storage (inferred)",
    "serialization": "serialization and client",
}


def screen(summary: Summary) -> str:
    lines = [*_wrapped(heading(summary)), ""]
    for finding in summary.findings:
        lines += _wrapped(f"{finding.text} [{finding.file}:{finding.line}]")
        lines += _wrapped(f"Next: {finding.next}", indent="  ")
    if not summary.blocks:
        lines += _wrapped(f"There is {NO_BLOCKS}.")
    sections = [line for section in _sections(summary) for line in section]
    lines += ["", *sections] if sections else []
    return "\n".join([*map(printable, lines), "", summary.caveat])


def heading(summary: Summary) -> str:
    parts = [shortened(", ".join(summary.services), 80)] if summary.services else []
    if summary.start and summary.end:
        end = (
            clock(summary.end)
            if summary.end[:10] == summary.start[:10]
            else day_and_clock(summary.end)
        )
        zone = summary.zone + " assumed" * summary.zone_assumed
        parts.append(f"{day_and_clock(summary.start)} to {end} ({zone})")
    losses = [
        text
        for number, text in (
            (summary.incomplete_blocks, f"{summary.incomplete_blocks:,} incomplete"),
            (summary.skipped_lines, f"{counted(summary.skipped_lines, 'line')} skipped"),
            (summary.unreadable_files, f"{counted(summary.unreadable_files, 'file')} unreadable"),
        )
        if number
    ]
    count = ", ".join(
        [counted(summary.blocks, "slow block"), *(losses or ["all read"] * bool(summary.blocks))]
    )
    return f"{', '.join(parts)}: {count}" if parts else count


def _sections(summary: Summary) -> Iterator[list[str]]:
    failures = [
        (
            f"line {f['line']}",
            f["operation"],
            shortened(f["client"] or "-", 18),
            seconds(f["duration_ms"]),
            shortened(short_cause(f), 35),
            f"Trace[{f['number'] or ''}]",
        )
        for f in summary.failures[:5]
    ]
    yield _section("FAILED", failures, summary.failed_blocks)
    stalls = [
        (
            clock(s["start"]),
            seconds(s["duration_ms"]),
            counted(s["requests"], "request"),
            counted(s["clients"], "client"),
            counted(s["timeouts"], "timeout"),
            f"{s['file']}:{s['line']}",
        )
        for s in summary.stalls[:3]
    ]
    yield _section("STALLS", stalls, summary.stall_count)
    startups = []
    for row in summary.startups[:2]:
        marks = (
            ("serving", row["serving_ms"]),
            ("caches", row["caches_ms"]),
            ("priority classes", row["priority_classes_ms"]),
        )
        reached = ", ".join(f"{name} +{seconds(at)}" for name, at in marks if at is not None)
        startups.append((clock(row["start"]), seconds(row["duration_ms"]), row["outcome"], reached))
    yield _section("STARTUP", startups, len(summary.startups))
    if total := sum(summary.time_ms.values()):
        shares = ", ".join(
            f"{_CAUSE_NAMES.get(cause, cause)} {length / total:.0%}"
            for cause, length in summary.time_ms.items()
            if length * 200 >= total
        )
        yield _wrapped(
            f"{'TIME':{_LABEL_WIDTH}}{seconds(total)} over concurrent blocks: {shares}",
            later=" " * _LABEL_WIDTH,
        )
    webhooks = [
        (
            w["name"],
            seconds(w["total_ms"]),
            f"failed open {w['failed_open']}, closed {w['failed_closed']}",
            f"{w['failed_during_stall']} during a stall" if w["failed_during_stall"] else "",
        )
        for w in summary.webhooks[:3]
    ]
    yield _section("WEBHOOKS", webhooks, len(summary.webhooks))
    operations = [
        (
            o["name"],
            f"{o['count']:,}×",
            f"p50 {seconds(o['p50_ms'])}",
            f"p90 {seconds(o['p90_ms'])}",
            f"p99 {seconds(o['p99_ms'])}",
            f"max {seconds(o['max_ms'])}",
        )
        for o in summary.operations[:4]
    ]
    yield _section("SLOW OPS", operations, len(summary.operations))
    if clients := ", ".join(
        f"{shortened(c['name'], 40)} {c['count']:,}×" for c in summary.clients[:4]
    ):
        text = f"{'CLIENTS':{_LABEL_WIDTH}}{clients} (frequent callers are caught most)"
        yield _wrapped(text, later=" " * _LABEL_WIDTH)


def _section(label: str, rows: Sequence[Sequence[str]], total: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if total > len(rows):
        lines[-1] += f"  (+{total - len(rows):,})"
    return [f"{'' if index else label:{_LABEL_WIDTH}}{line}" for index, line in enumerate(lines)]


def _wrapped(text: str, indent: str = "", later: str | None = None) -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent if later is None else later,
        break_on_hyphens=False,
        break_long_words=False,
    )
