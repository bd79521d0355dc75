"""The typed values that the stages hand on. Times are nanoseconds since the epoch.

Records hold real names and unshifted times. They know no log format and no attribute name.
"""
