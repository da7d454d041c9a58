"""Arrays to numbers, with no I/O."""
