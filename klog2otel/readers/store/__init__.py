"""The readers of the datastore's own lines: etcd's operations, and kine's slow statements."""

from klog2otel.readers.rules import Rules
from klog2otel.readers.store import etcd, kine

STORE_RULES = Rules(*etcd.RULES, *kine.RULES)
