"""What fails, and where: topics of requests that fail more than the rest, and patterns among failures.

The modules that search import numpy, so a running server loads them only in a process of their own.
"""
