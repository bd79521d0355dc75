"""Diagnosis within one process: failures, where the time went, stalls and starts."""
