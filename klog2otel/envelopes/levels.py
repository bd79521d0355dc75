"""A level between a line's timestamp and its message: zap's console format, and etcd's old one."""

import re

from klog2otel.envelopes.line import Line
from klog2otel.envelopes.partials import Partials
from klog2otel.envelopes.structured import severity_of

# 2020-01-02 15:04:05.123456 W | etcdserver: message
# 2024-02-19T08:40:41.126811Z     error   klog    message
_LEVEL = re.compile(
    r"([DINWEC]) \| |\s*(?i:(debug|info|warn|warning|error|panic|fatal))(?:\t| {2})\s*"
)
# In etcd 3.4's old format, raft has a logger of its own: raft2020/01/02 15:04:05 INFO: message
_RAFT = re.compile(r"raft([0-9/]{10} [0-9:]{8}) ([A-Z]{4,7}): ")


def peel(line: Line, _: Partials) -> bool:
    if raft := _RAFT.match(line.text):
        line.stamp, line.severity = line.stamp or raft[1], severity_of(raft[2])
        line.text = f"raft: {line.text[raft.end() :]}"  # as other releases print it
        return True
    match = None if line.stamp is None else _LEVEL.match(line.text)
    if not match:
        return False
    line.severity = "F" if match[1] == "C" else severity_of(match[1] or match[2])
    line.text = line.text[match.end() :]
    return True
