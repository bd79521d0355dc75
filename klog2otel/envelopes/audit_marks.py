"""How an audit event shows in text that cannot be parsed."""

import re

LEGACY_MARK = "AUDIT: id="
# A line that holds an event has one of these, even after damage has taken one of its ends.
MARKERS = (
    "auditID",
    "AuditId",
    "ReceivedTime",
    "stageTimestamp",
    "audit.k8s",
    "protoPayload",
    LEGACY_MARK,
)
# A quote in the event may be escaped for JSON or doubled for CSV, even several times.
_QUOTE = r'[\\"]{0,7}"'
_TRACES_OF_EVENT = re.compile(
    rf'"(?:kind{_QUOTE}: ?{_QUOTE}Event{_QUOTE},\s*{_QUOTE}apiVersion{_QUOTE}: ?{_QUOTE}audit\.'
    rf"|(?:auditID|AuditId|stageTimestamp|requestReceivedTimestamp|StageReceivedTime"
    rf"|protoPayload|[rR]e(?:quest|sponse)Object){_QUOTE} ?:)"
    r"|logs/cloudaudit\.googleapis\.com"
)
BODY_KEY = "[rR]e(?:quest|sponse)Object|protoPayload"
_BODY_KEY = re.compile(BODY_KEY).search
_END_OF_BODY = re.compile(r"\},\\*$").search


def mentions_body(text: str) -> bool:
    return ("Object" in text or "protoPayload" in text) and bool(_BODY_KEY(text))


def begins_in_body(head: str) -> bool:
    """Whether the first that a file shows of any event is the end of a body, over several lines."""
    first = _TRACES_OF_EVENT.search(head) if "requestReceived" in head else None
    if not first or not first[0].startswith('"requestReceived'):
        return False
    line_start = head.rfind("\n", 0, first.start()) + 1
    before = head[line_start : first.start()]
    return line_start > 0 and bool(_END_OF_BODY(before)) and "responseStatus" not in before


def shows_event(text: str) -> bool:
    """Whether the text holds an event, or what damage has left of one."""
    # Each trace of an event has one of these, which are far quicker to look for.
    if "udit" in text or "Time" in text or "Object" in text or "protoPayload" in text:
        return bool(_TRACES_OF_EVENT.search(text))
    return False
