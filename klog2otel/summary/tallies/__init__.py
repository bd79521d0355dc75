"""The parts of the tally. Each takes any number of records, and holds a bounded number of bytes."""
