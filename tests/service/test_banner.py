from pathlib import Path

import pytest

from llmguard.config import Settings
from llmguard.service.banner import describe
from llmguard.service.run import Sidecar
from tests.support.judge import MockJudge


@pytest.mark.parametrize("with_login", [False, True])
async def test_the_banner_says_where_text_goes_and_that_the_data_folder_is_unusable(with_login):
    Path("file").touch()
    with MockJudge() as mock:
        judge = {"model": "m", "url": f"{mock.url}?key=hunter2"}
        settings = Settings(upstream=mock.url, port=0, admin_port=0, data_dir="file", judge=judge)
        async with Sidecar(settings) as sidecar:
            banner = describe(sidecar, with_login=with_login)
    assert f"m at {mock.url}\n" in banner
    assert "nothing is stored or judged: cannot use the data folder file" in banner
