"""What some tests need from the machine."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def lacking(reason):
    """Skips for a user who lacks something, and fails in CI, which must have it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or lacking(f"needs {names[0]} on the PATH")


def shared(relative):
    """A file of the evaluation data, which is other people's and so lives beside the checkout."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}")
    return path
