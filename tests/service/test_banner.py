from pathlib import Path

import pytest

from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.service.banner import describe
from llmguard.service.run import Sidecar
from tests.support.judge import MockJudge


@pytest.mark.parametrize("with_login", [False, True])
async def test_the_banner_says_where_text_goes(with_login):
    with MockJudge() as mock:
        judge = {"model": "m", "url": f"{mock.url}?key=hunter2"}
        async with Sidecar(Settings(upstream=mock.url, port=0, admin_port=0, judge=judge)) as sidecar:
            banner = describe(sidecar, with_login=with_login)
    assert f"m at {mock.url}\n" in banner


async def test_an_unusable_data_folder_stops_start_up():
    Path("file").touch()
    with MockJudge() as mock, pytest.raises(LlmguardError, match="cannot use the data folder file"):
        async with Sidecar(Settings(upstream=mock.url, port=0, admin_port=0, data_dir="file")):
            pass
