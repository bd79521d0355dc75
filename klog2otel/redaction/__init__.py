"""Stand-ins for the names in a trace, a summary or a page.

Only what is known to be harmless is kept: `well_known` and `vocabulary` list it. Every other word
gets its stand-in from `names`, so that one name has one stand-in wherever it appears.
"""
