"""Undo what runtimes, log stores and people wrap around lines.

Nothing here knows what a line means. `unwrap.Shape` is the way in.
"""
