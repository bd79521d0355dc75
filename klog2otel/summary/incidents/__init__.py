"""An incident in words: what broke, how that is known, what it led to, and where to look next."""
