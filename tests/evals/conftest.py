import sys

import pytest

from tests.support.evals import grade_in_answer
from tests.support.judge import MockJudge
from tests.support.upstream import Reply, Upstream


@pytest.fixture(scope="module")
def servers():
    with MockJudge() as judge, Upstream() as upstream:
        yield judge, upstream


@pytest.fixture
def judge(servers):
    mock = servers[0]
    mock.reset(grade_in_answer)
    return mock


@pytest.fixture
def upstream(servers):
    mock = servers[1]
    mock.default, mock.requests = Reply("This deserves 5."), []
    return mock


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
