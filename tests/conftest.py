import os
import signal
import time

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from llmguard.config import Settings
from llmguard.periods import DAY
from llmguard.store import Store
from tests.support.postgres import Postgres

pytest_plugins = ["tests.support.browser"]

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
hypothesis_settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_make_parametrize_id(val, argname):
    """Every worker must find the same test names, and binary data such as gzip's can hold the time."""
    return argname if isinstance(val, bytes) and not val.isascii() else None


@pytest.fixture(autouse=True)
def away_from_the_users_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("LLMGUARD_", "OPENAI_", "OTEL_")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def away_from_midnight():
    """Budgets and spend start afresh at 00:00 UTC, which would split the counts of a test that spans it."""
    if (left := DAY - time.time() % DAY) < 45:
        time.sleep(left)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """The URL of an empty store, once for each kind of database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'store.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def settings(database, tmp_path):
    return Settings(database=database, data_dir=tmp_path / ".llmguard")


@pytest.fixture
async def store(settings):
    async with Store(settings) as store:
        yield store
