"""The summary: what broke, what was slow, and what the logs cannot show.

`tallies` adds the records up, `api` turns that into rows and sentences, and `screen` and
`markdown` lay those out. Conclusions are drawn from records, never from what is shown.
"""
