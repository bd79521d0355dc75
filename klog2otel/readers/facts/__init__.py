"""Rules that turn one log entry into one fact. The first rule that fits an entry reads it."""

from klog2otel.readers.facts import failed_requests, slow_store

FACT_RULES = (*failed_requests.RULES, *slow_store.RULES)
