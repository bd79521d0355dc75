"""The fact that a failed request's own error or status code tells."""

import re
from functools import lru_cache

from msgspec import structs

from klog2otel.readers.entries import Entry
from klog2otel.readers.facts import classed, datastore, extensions
from klog2otel.readers.rules import Rules
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Quote, Writer

_ERROR_RULES = Rules(*datastore.FAILURE_RULES, *extensions.RULES)
_AGGREGATED_PATH = re.compile(r"/apis/([^/]+\.[^/]+)/(v\d[^/]*)").match
# A server that is starting or stopping, or whose watch cache is not filled, gives these.
_NOT_UNDER_PRESSURE = re.compile("initializing|shutting down|before all known|not ready").search


def fact_of_answer(request: Operation) -> Fact | None:
    """None if the request succeeded, or if its failure names no cause."""
    asked = request.subject.request
    if request.failure is None or asked is None:
        return None
    status = request.answer and request.answer.status
    api = _AGGREGATED_PATH(asked.path) if status == 503 else None
    # A disruption budget also gives 429.
    is_throttled = status == 429 and asked.subresource != "eviction"
    fact = _fact_of(
        request.failure.message, request.writer, is_throttled, api and f"{api[2]}.{api[1]}"
    )
    if fact is None:
        return None
    return structs.replace(fact, quote=Quote(fact.quote.text, "E", request.end_ns, request.place))


@lru_cache(maxsize=256)  # one fault fails many requests in the same words
def _fact_of(
    error: str, writer: Writer, is_throttled: bool, api_service: str | None
) -> Fact | None:
    entry = Entry(0, "E", "", error, writer.origin, writer.pid, "", 0)
    if fact := _ERROR_RULES.first_reading(entry, writer):
        return classed.with_error(fact, error)
    fact = classed.fact_of_error(entry, writer, error)
    if fact and fact.kind is FactKind.ERROR and not _was_rightly_refused(fact):
        return classed.with_error(fact, error)
    if _NOT_UNDER_PRESSURE(error):
        return None
    if is_throttled:
        return Fact(FactKind.THROTTLED, writer, entry.quote())
    if api_service:
        return Fact(FactKind.APISERVICE_SUSPECTED, writer, entry.quote(), api_service)
    return None


def _was_rightly_refused(fact: Fact) -> bool:
    """Healthy servers refuse requests all day. Only its client can tell that one was needed."""
    return fact.error is not None and fact.error.name in ("forbidden", "webhook_denied")
