"""Benchmarks. Run each from the checkout, as `.venv/bin/python -m bench.NAME`."""
