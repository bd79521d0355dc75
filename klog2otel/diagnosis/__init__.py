"""From records to conclusions. Knows no log format and no attribute name."""
