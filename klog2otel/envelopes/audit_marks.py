"""How an audit event shows in text that cannot be parsed."""

import re

# A line that holds an event has one of these, even after damage has taken one of its ends.
MARKERS = ("auditID", "AuditId", "ReceivedTime", "stageTimestamp", "audit.k8s.io/", "protoPayload")
# A quote in the event may be escaped for JSON or doubled for CSV, even several times.
_QUOTE = r'[\\"]{0,7}"'
_TRACES_OF_EVENT = re.compile(
    rf'"(?:kind{_QUOTE}: ?{_QUOTE}Event{_QUOTE},\s*{_QUOTE}apiVersion{_QUOTE}: ?{_QUOTE}audit\.'
    rf"|(?:auditID|AuditId|stageTimestamp|requestReceivedTimestamp|StageReceivedTime"
    rf"|protoPayload|[rR]e(?:quest|sponse)Object){_QUOTE} ?:)"
    r"|logs/cloudaudit\.googleapis\.com"
)


def shows_event(text: str, end: int | None = None) -> bool:
    """Whether the text holds an event, or what damage has left of one."""
    return bool(_TRACES_OF_EVENT.search(text, 0, len(text) if end is None else end))
