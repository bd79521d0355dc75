"""Lines become typed records, with one reader for each kind of evidence. Does no I/O."""
