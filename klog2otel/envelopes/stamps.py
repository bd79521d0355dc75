"""A time in front of the line: CRI, the journal, syslog, CI runners, log stores and consoles."""

import re
from functools import lru_cache

from klog2otel.common.klog_format import LOG_TEXT, TIME_OF_DAY
from klog2otel.common.times import MONTHS
from klog2otel.envelopes.context import FileContext
from klog2otel.envelopes.dates import CONSOLE_DATE
from klog2otel.envelopes.line import Line, refined
from klog2otel.envelopes.origins import EKS_STREAM, with_stream
from klog2otel.records.provenance import Origin

# Without `--all`, journalctl calls a message a blob, or in JSON null if it has over 4096 bytes.
LEFT_OUT = "journalctl left this message out; export the journal again with --all"
MARKERS = ('"MESSAGE":null', '"MESSAGE": null', '"MESSAGE" : null', " blob data]")
_BLOB = re.compile(r"\[[0-9.]{1,8}[BKM] blob data\]")

DATE_AND_TIME = rf"[0-9]{{4}}[-/][0-9]{{2}}[-/][0-9]{{2}}[T ]{TIME_OF_DAY}(?:[.,][0-9]{{1,9}})?"
_ZONE = r"(?:Z| UTC| ?[+-][0-9]{2}:?[0-9]{2})"
_TIME = rf"{TIME_OF_DAY}(?:\.[0-9]{{1,9}})?"
LOCAL_TIME = rf"[^\s\d][^\s]{{1,9}}+ [ 0-9]?[0-9] {_TIME}"  # the month may be in any language

# 2024-03-05T17:00:11.011267164+09:00 stderr F message
_STAMPED = re.compile(
    rf"(?>({DATE_AND_TIME}({_ZONE})?))(?! [AP]M\s)(?: (stdout|stderr) ([FP])(?::\S*)?)?[ \t]?"
)
# Runtimes and CI runners print more decimals than log stores keep.
_HAS_NANOSECONDS = re.compile(r".{20}[0-9]{7}").match

# Aug  7 13:40:57 edge-1 k3s[5120]: message
_JOURNAL = re.compile(
    r"(?:<[0-9]{1,3}>)?(?:"
    rf"(?:{LOCAL_TIME}|[0-9]{{1,2}}月 [ 0-9]?[0-9] {_TIME})"
    rf"|((?>{DATE_AND_TIME}){_ZONE}|[0-9]{{10}}\.[0-9]{{6}})"  # short-iso, rsyslog; short-unix
    rf"|[A-Za-z]{{2,3}} ({DATE_AND_TIME} [\w+-]{{1,6}})"  # short-full
    r"|\[ {0,6}[0-9]{1,9}\.[0-9]{6}\]"  # short-monotonic
    rf") ([A-Za-z0-9][\w.-]{{0,252}}+) (?!{LOG_TEXT})"
    r"([\w./@()-]{1,200}+)(?:\[([0-9]{1,10})\])?:(?: |$)"
)
_ENGLISH_TIME = re.compile(rf"({'|'.join(MONTHS)}) ([ 0-9]?[0-9]) ({TIME_OF_DAY})")
# <30>1 2024-03-01T10:00:00.123+01:00 edge-1 k3s 5120 - - message
_RFC_5424 = re.compile(
    rf"<[0-9]{{1,3}}>1 ({DATE_AND_TIME}{_ZONE})() (\S{{1,255}}) (\S{{1,48}}) (\S{{1,128}})"
    r" \S{1,32} (?:-|(?:\[[^\]]{0,1000}\]){1,10}) {1,2}"
)

# `aws logs --output text` prints an event's keys in alphabetical order, between tabs: eventId,
# ingestionTime, logStreamName, message, timestamp. get-log-events has no id and no stream.
_AWS_EVENT = re.compile(r"EVENTS\t(?:[0-9]{20,60}\t[0-9]{13}\t([^\t]{1,512})|[0-9]{13})\t")
_AWS_TIMESTAMP = re.compile(r"[0-9]{13}")
# `aws logs tail` prints the stream's name after the time.
_TAILED_STREAM = re.compile(rf"({EKS_STREAM})(?: |$)")


def peel_iso(line: Line, context: FileContext) -> bool:
    if not (match := _STAMPED.match(line.text)):
        return False
    stamp, zone, stream, tag = match.groups()
    line.text = line.text[match.end() :]
    if zone or line.stamp is None:
        line.add_stamp(stamp, from_store=not (tag or _HAS_NANOSECONDS(stamp)))
    if tag:
        context.join_parts(line, stream, unfinished=tag == "P")
    return True


def peel_journal(line: Line, context: FileContext) -> bool:
    if not (match := _JOURNAL.match(line.text) or _RFC_5424.match(line.text)):
        return False
    stamp, full_stamp, host, unit, pid = match.groups()
    line.add_stamp(stamp or full_stamp or None)
    line.local_time = _local_time(line.text[:15]) or line.local_time
    line.origin = _origin(line.origin, host, unit, pid)
    line.text = line.text[match.end() :]
    if _BLOB.fullmatch(line.text):
        context.warn(line.number, LEFT_OUT)
        line.withheld = True
    return True


@lru_cache(maxsize=4)
def _local_time(start: str) -> str | None:
    local = _ENGLISH_TIME.match(start)
    return local and f"{MONTHS[local[1]]:02}{int(local[2]):02} {local[3]}"


@lru_cache(maxsize=256)
def _origin(outer: Origin, host: str, unit: str, pid: str | None) -> Origin:
    return refined(outer, host=host, unit=unit, instance=pid)


def peel_aws_output(line: Line, _: FileContext) -> bool:
    if not (match := _AWS_EVENT.match(line.text) or _TAILED_STREAM.match(line.text)):
        return False
    if match[1]:
        line.origin = with_stream(line.origin, match[1])
    line.text = line.text[match.end() :]
    message, tab, last = line.text.rpartition("\t")
    if match.re is _AWS_EVENT and tab and _AWS_TIMESTAMP.fullmatch(last):
        line.add_stamp(last, from_store=True)
        line.text = message
    return True


def peel_console_date(line: Line, context: FileContext) -> bool:
    """Rows that were copied from a console: `Dec 25, 2026 @ 09:53:11.313   message`."""
    if line.stamp is not None or not (match := CONSOLE_DATE.match(line.text)):
        return False
    rest = line.text[match.end() :]
    if stamp := context.dates.read(match[0], context.note, beside=rest):
        line.text = rest.lstrip(" \t")
        line.add_stamp(stamp, from_store=True)
    return bool(stamp)
