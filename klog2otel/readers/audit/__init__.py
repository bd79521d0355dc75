"""The reader of audit events."""
