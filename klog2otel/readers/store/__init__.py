"""The readers of the datastore's own lines: etcd's operations, and kine's slow statements."""

from klog2otel.readers.store import etcd, kine

STORE_RULES = (*etcd.RULES, *kine.RULES)
