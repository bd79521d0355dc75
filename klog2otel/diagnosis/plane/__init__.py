"""Diagnosis across the logs of a control plane: who is who, joins and boots."""
