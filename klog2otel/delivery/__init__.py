"""Sends spans to a receiver, and reports how many of them it accepted."""
