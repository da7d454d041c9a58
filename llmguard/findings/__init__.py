"""What fails, and where: topics of requests that fail more than the rest, and patterns among failures.

The modules that search import numpy, so a running server loads them only in a process of their own.
"""

# For the environment, before numpy loads. Its threads would take every core, and mostly spin.
ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")
