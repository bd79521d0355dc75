"""Where a block's time went. Each instant counts once, for the surest cause that covers it."""

from collections.abc import Iterable
from functools import lru_cache
from heapq import heappop, heappush
from itertools import pairwise

from klog2otel.common.times import MS
from klog2otel.model import Span
from klog2otel.readers.blocks.records import WEBHOOK_CALLS
from klog2otel.render.names import STORAGE_LIST, STORAGE_READ

# In order of precedence.
CAUSES = ("storage", "webhook", "serialization", "storage_inferred")
TIME_KEYS = {cause: f"klog.time.{cause}_ms" for cause in (*CAUSES, "unaccounted")}
WEBHOOK_TIMES = "klog.time.by_webhook"  # name=milliseconds,name=milliseconds

_Piece = tuple[int, int, int, str]  # start, end, cause, and a webhook's name

_KEYS = tuple(TIME_KEYS.values())
_WEBHOOK = CAUSES.index("webhook")
_BEGINNINGS = (
    ("Txn call", "Transaction committed", "initial value restored", "Retry value restored"),
    WEBHOOK_CALLS,
    (
        "Conversion done",
        "limitedReadBody",
        "Encode succeeded",
        "decode succeeded",
        "SerializeObject",
        "Write call",
        "Writing http response done",
        "Transformed response object",
    ),
    (
        STORAGE_READ,
        STORAGE_LIST,
        "GetToList etcd3",
        "Listing from storage done",
        "Transaction prepared",
        "TransformToStorage succeeded",
    ),
)


def record_time_split(root: Span, spans: Iterable[Span]) -> None:
    """Set `klog.time.*` on `root`, from its own spans and those of the calls that it made."""
    low, high, attributes = root.start_ns, root.end_ns, root.attributes
    covering = []
    for span in spans:
        cause = cause_number(span.name)
        if cause is None or (span.name == "Transaction prepared" and _may_hide_webhooks(root)):
            continue
        start = span.start_ns if span.start_ns > low else low
        end = span.end_ns if span.end_ns < high else high
        if end > start:
            name = str(span.attributes.get("webhook", "")) if cause == _WEBHOOK else ""
            covering.append((start, end, cause, name))
    totals: dict[int, int] = {}
    by_webhook: dict[str, int] = {}
    for start, end, cause, name in covering if len(covering) < 2 else _without_overlaps(covering):
        totals[cause] = totals.get(cause, 0) + end - start
        if name:
            by_webhook[name] = by_webhook.get(name, 0) + end - start
    rest = (high - low) // MS
    for cause, total in totals.items():
        if total >= MS:
            attributes[_KEYS[cause]] = total // MS
            rest -= total // MS
    if rest:
        attributes[_KEYS[-1]] = rest
    if by_webhook:
        shares = sorted(by_webhook.items(), key=lambda share: -share[1])[:20]
        attributes[WEBHOOK_TIMES] = ",".join(
            f"{name[:253].replace(',', ' ')}={ns // MS}" for name, ns in shares
        )


@lru_cache(maxsize=1024)
def cause_number(name: str) -> int | None:
    return next(
        (i for i, beginnings in enumerate(_BEGINNINGS) if name.startswith(beginnings)), None
    )


def _may_hide_webhooks(root: Span) -> bool:
    """Before 1.26, the first to print a verb or a key, webhooks are not nested in their step."""
    return "verb" not in root.attributes and "key" not in root.attributes


def _without_overlaps(covering: list[_Piece]) -> list[_Piece]:
    """Of parallel webhooks, the one that ends last holds the request."""
    covering.sort()
    if all(earlier[1] <= later[0] for earlier, later in pairwise(covering)):
        return covering
    pieces = []
    active: list[tuple[int, int, str]] = []
    edges = sorted({edge for start, end, _, _ in covering for edge in (start, end)})
    covering.reverse()
    for left, right in pairwise(edges):
        while covering and covering[-1][0] <= left:
            _, end, cause, name = covering.pop()
            heappush(active, (cause, -end, name))
        while active and -active[0][1] <= left:
            heappop(active)
        if active:
            pieces.append((left, right, active[0][0], active[0][2]))
    return pieces
