"""Any other text in front of a line: quoting, line numbers, grep, stern, compose, a CI runner."""

import re
from collections import deque
from functools import lru_cache

from klog2otel.common.klog_format import KLOG_HEADER, TIME_OF_DAY, TRACE_MARK
from klog2otel.common.times import DURATION
from klog2otel.envelopes import loggers
from klog2otel.envelopes.audit_marks import shows_event
from klog2otel.envelopes.line import Line, refined
from klog2otel.envelopes.origins import origin_of_path
from klog2otel.envelopes.stamps import DATE_AND_TIME, LOCAL_TIME
from klog2otel.records.provenance import Origin

_MAX_PREFIX = 1000
_REMEMBERED_SHAPES = 8

# A CI runner's prefix can look like klog's clock, so here only a whole header counts.
_OWN_TEXT = rf"{KLOG_HEADER}|{TRACE_MARK}|\[{DURATION}\] \[{DURATION}\] "
_FIND_CONTENT = re.compile(rf'{_OWN_TEXT}|\{{(?<!Error: .|panic: .) ?"|\b{loggers.FIRST_PAIR}')
_IS_SURELY_CONTENT = re.compile(rf'{_OWN_TEXT}|\{{ ?".*\}},?\s*$|.*\bmsg=').match
_FIND_ENVELOPE = re.compile(rf"{DATE_AND_TIME}|(?<![^\s:|>-])[^\W\d_]{LOCAL_TIME} \S+ \S+: ")
_SHAPE = str.maketrans("123456789-", "000000000:")

_LABEL = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"
_POD = r"[a-z][a-z0-9.]{0,62}-[a-z0-9.-]{0,190}[a-z0-9]"
_DECORATION = re.compile(r"[\s>*|+]*(?:[0-9]+[\t :|│]+)?")
_NAMING_PREFIXES = [
    # [pod/kube-apiserver-cp-1/kube-apiserver]
    re.compile(rf"\[pod/(?P<pod>{_LABEL})/(?P<container>{_LABEL})\] +"),
    # stern: kube-system kube-apiserver-cp-1 kube-apiserver 12-25 09:53:11
    re.compile(
        rf"(?:(?P<namespace>{_LABEL}) )?(?P<pod>{_POD}) (?:› )?(?P<container>[a-z][a-z0-9-]*) +"
        rf"(?:[0-9]{{2}}-[0-9]{{2}} {TIME_OF_DAY} +)?"
    ),
    # docker compose: server-1  |
    re.compile(r"(?P<stream>[A-Za-z][\w.-]{0,200}) +\| +"),
    # aws logs tail, of a stream that is named for its machine: i-0123456789abcdef0
    re.compile(r"(?P<stream>(?:i-[0-9a-f]{8,17}|ip(?:-[0-9]{1,3}){4})[\w./-]{0,200}) "),
]
# grep: logs/apiserver.log:120:
_GREP = re.compile(r"([^\s:]*[./][^\s:]*?)(?::(?:[0-9]+:)?|-[0-9]+-|-)")
# logcli: {namespace="kube-system", pod="kube-apiserver-cp-1"}
_LOKI_LABEL = re.compile(r'[{ ,](namespace|pod|container|cluster|host)="([^"]{1,253})"')


class Prefixes:
    """A prefix is what stands before text that is known to be a log's.

    Other lines, such as the rest of a long error, do not show where their prefix ends. They lose
    one only if it is shaped like one of the last few, apart from its digits.
    """

    def __init__(self) -> None:
        self._shapes: deque[str] = deque(maxlen=_REMEMBERED_SHAPES)  # the latest first

    def peel(self, line: Line) -> bool:
        text = line.text
        content = _FIND_CONTENT.search(text, 0, _MAX_PREFIX)
        if content and _IS_SURELY_CONTENT(text, content.start()):
            envelope = _FIND_ENVELOPE.search(text, 1, content.start())
            length = (envelope or content).start()
            if shows_event(text[:length]):
                return False  # what follows is inside a damaged event
            if length and text[length - 1] == '"' and text[length] != "{":
                return False  # quoted text; the scanner unescapes it
            self._remember(text[:length].translate(_SHAPE))
        else:
            length = self._known_length(text)
        if not length:
            return False
        line.origin = _origin_in(text[:length], line.origin)
        line.prefix += text[:length]
        line.text = text[length:]
        return True

    def _remember(self, shape: str) -> None:
        if shape in self._shapes:
            self._shapes.remove(shape)
        if shape:
            self._shapes.appendleft(shape)

    def _known_length(self, text: str) -> int:
        for shape in self._shapes:
            start = text[: len(shape)].translate(_SHAPE)
            if text and start in (shape, shape.rstrip()):
                return len(start)
        return 0


@lru_cache(maxsize=1024)
def _origin_in(prefix: str, origin: Origin) -> Origin:
    prefix = _DECORATION.sub("", prefix, count=1)
    if prefix.startswith("{"):
        return refined(origin, **dict(_LOKI_LABEL.findall(prefix)))
    if len(prefix) < 600 and (grep := _GREP.match(prefix)) and not prefix.startswith("["):
        whole = _GREP.fullmatch(prefix)
        if whole or grep[0].endswith(":"):
            path = (whole or grep)[1]
            origin = refined(origin_of_path(path, origin), instance=path)
            prefix = prefix[(whole or grep).end() :]
    for pattern in _NAMING_PREFIXES:
        if match := pattern.fullmatch(prefix):
            return refined(origin, **match.groupdict())
    return origin
