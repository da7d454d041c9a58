"""Detects a fall in quality and names its cause."""
