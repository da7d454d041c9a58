"""Ways to put a store out of action for the length of a `with` block."""

import sqlite3
from contextlib import closing, contextmanager, suppress

import psutil


@contextmanager
def locked(sidecar):
    with closing(sqlite3.connect(sidecar.data_dir / "llmguard.db", timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def stopped(postgres):
    postgres.stop()
    try:
        yield
    finally:
        postgres.start()


@contextmanager
def frozen(pid):
    """A process and its children keep their connections and answer nothing, as behind a broken network."""
    parent = psutil.Process(pid)
    parent.suspend()
    children = parent.children()
    try:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        yield
    finally:
        for process in (*children, parent):
            with suppress(psutil.NoSuchProcess):
                process.resume()


def silent(postgres):
    return frozen(int((postgres._folder / "data/postmaster.pid").read_text().split()[0]))
