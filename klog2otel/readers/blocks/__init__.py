"""The reader of `Trace[N]:` blocks, in the dialect of every release."""
