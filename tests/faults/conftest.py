from contextlib import ExitStack

import pytest

from tests.support.load import Load
from tests.support.servers import Sidecar


@pytest.fixture
def load():
    with Load() as load:
        yield load


@pytest.fixture
def start(load, tmp_path):
    """Starts a sidecar that stores everything, in front of the load's upstream."""
    with ExitStack() as stack:

        def start(env=None, **config):
            sidecar = Sidecar(tmp_path / "sidecar", load.url, config={"sample_rate": 1} | config, env=env)
            return stack.enter_context(sidecar)

        yield start
        load.stop()
