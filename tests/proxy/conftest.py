import pytest

from tests.support.raw import RawUpstream
from tests.support.servers import Sidecar


@pytest.fixture(scope="module")
def upstream():
    with RawUpstream() as server:
        yield server


@pytest.fixture(scope="module")
def sidecar(upstream, tmp_path_factory):
    with Sidecar(tmp_path_factory.mktemp("proxy"), upstream.url, "--sample-rate", 1) as running:
        yield running
