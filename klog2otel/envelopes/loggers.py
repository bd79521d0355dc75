"""The text formats of loggers other than klog: logrus, zap's console, and etcd's old one."""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from klog2otel.common.json_text import NOT_JSON, from_json
from klog2otel.common.klog_format import CALLER, QUOTED_TEXT, looks_like_log_text, unescaped
from klog2otel.common.text import well_formed
from klog2otel.envelopes.context import FileContext
from klog2otel.envelopes.field_names import severity_of
from klog2otel.envelopes.line import Line, refined
from klog2otel.envelopes.origins import FULL_NAMES

FIRST_PAIR = r"(?:time|ts|t|level)="

# time="2024-06-11T08:30:35Z" level=info msg="message" subsys=klog
# A pager cuts a long line short, and with it the closing quote.
_PAIR = re.compile(rf'([\w.]{{1,40}})=(?:"({QUOTED_TEXT})(?:"|$)|(\S*))(?: +|$)')
_FIRST_PAIR = re.compile(FIRST_PAIR)

# After the time:    W | etcdserver: message
# or:                error   etcdserver/util.go:170   message   {"took": "1s"}
_LEVEL_NAMES = "debug|info|warn|warning|error|panic|fatal"
_LEVEL = re.compile(
    rf"(?P<letter>[DINWEC]) \| "
    rf"|\s*(?P<name>(?i:{_LEVEL_NAMES}))(?:\t| {{2}}|(?= {CALLER}\s))\s*"
    rf"(?:(?P<caller>(?=\S*\.go:){CALLER})\s+)?"
)
# In etcd 3.4's old format, raft has a logger of its own: raft2020/01/02 15:04:05 INFO: message
_RAFT = re.compile(r"raft([0-9/]{10} [0-9:]{8}) ([A-Z]{4,7}): ")
_BEFORE_FIELDS = re.compile(r'\s(?=\{")')
_MAX_FIELD_STARTS = 3  # the message may hold JSON of its own


def peel_pairs(line: Line, _: FileContext) -> bool:
    if not _FIRST_PAIR.match(line.text):
        return False
    pairs = {}
    position = 0
    while match := _PAIR.match(line.text, position):
        key, quoted, bare = match.groups()
        pairs[key] = unescaped(bare if quoted is None else quoted)
        position = match.end()
    message = pairs.get("msg") or pairs.get("message")
    if message is None or (looks_like_log_text(line.text) and not looks_like_log_text(message)):
        return False
    line.text = message.removesuffix("\n")
    line.add_stamp(pairs.get("time") or pairs.get("ts") or pairs.get("t"))
    line.severity = severity_of(pairs.get("level"))
    line.fields = pairs
    return True


def peel_level(line: Line, _: FileContext) -> bool:
    match = None if line.stamp is None else _LEVEL.match(line.text)
    if not match:
        return False
    line.severity = severity_of("F" if match["letter"] == "C" else match["letter"] or match["name"])
    line.text = line.text[match.end() :]
    if line.stamp is line.outer_stamp:  # the time is the logger's own
        line.from_store = False
    if match["caller"]:
        line.caller = match["caller"]
        _peel_fields(line)
    return True


def peel_raft(line: Line, _: FileContext) -> bool:
    match = _RAFT.match(line.text)
    if not match:
        return False
    line.add_stamp(line.stamp or match[1])
    line.severity = severity_of(match[2])
    line.text = f"raft: {line.text[match.end() :]}"  # as other releases print it
    return True


def add_fields(fields: Mapping[str, Any], line: Line) -> None:
    """vcluster logs each line of its components again, and moves klog's header into fields."""
    line.fields = fields
    if "component" in fields and "commandwriter" in (line.caller or ""):
        component = well_formed(str(fields["component"]))
        line.origin = refined(line.origin, unit=FULL_NAMES.get(component, component))
        line.caller = str(fields.get("location") or fields.get("caller") or line.caller)
        time = fields.get("time") or fields.get("ts")
        line.add_stamp(time if isinstance(time, str) else None)
        line.severity = severity_of(fields["level"]) if "level" in fields else line.severity


def _peel_fields(line: Line) -> None:
    text = line.text.rstrip()
    starts = _BEFORE_FIELDS.finditer(text) if text.endswith("}") else ()
    for start in islice(starts, _MAX_FIELD_STARTS):
        with suppress(*NOT_JSON):
            fields = from_json(text[start.end() :])
            line.text = text[: start.start()].rstrip()
            add_fields(fields, line)
            return
