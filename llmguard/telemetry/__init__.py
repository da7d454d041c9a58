"""All metric, span and event names."""
