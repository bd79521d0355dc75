"""Rules that turn one log entry into one fact. The first rule that fits an entry reads it."""

from klog2otel.readers.entries import MAX_SEARCHED_LENGTH, Entry
from klog2otel.readers.facts import (
    classed,
    datastore,
    elections,
    exits,
    extensions,
    failed_requests,
    leases,
)
from klog2otel.readers.rules import Rules
from klog2otel.records.facts import Fact
from klog2otel.records.provenance import Writer

# A line that repeats the datastore's error says more about the datastore than about its writer,
# so those rules come before the ones for failed renewals. A process's last words come first of all.
FACT_RULES = Rules(
    *leases.LOSS_RULES,
    *exits.DEATH_RULES,
    *failed_requests.FAILURE_RULES,
    *datastore.SLOW_RULES,
    *datastore.FAILURE_RULES,
    *elections.RULES,
    *extensions.RULES,
    *leases.RENEWAL_RULES,
    *failed_requests.REFUSAL_RULES,
    *exits.STOP_RULES,
)
_LOSS_RULES = Rules(*leases.LOSS_RULES)


def fact_of(entry: Entry, writer: Writer) -> Fact | None:
    """What an entry tells. A fatal line needs no rule, since its severity says enough."""
    text, whole_text = entry.text[:MAX_SEARCHED_LENGTH], entry.whole_text
    if entry.severity == "F":
        lost_lease = _LOSS_RULES.first_reading(entry, writer, text)
        fact = lost_lease or exits.last_words(entry, writer, text)
    else:
        fact = FACT_RULES.first_reading(entry, writer, text)
        fact = fact or classed.fact_of_error(entry, writer, whole_text)
    return fact and classed.with_error(fact, whole_text)
