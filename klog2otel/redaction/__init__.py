"""Stand-ins for the names in a trace, a summary or a page."""
