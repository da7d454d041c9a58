"""Scores summed into buckets and roll-ups, and the queries on them."""
