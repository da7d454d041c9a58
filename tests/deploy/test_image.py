"""The Dockerfile's own commands, run outside a container."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx2
import pytest

from tests.support.needs import ROOT
from tests.support.servers import eventually, free_port
from tests.support.upstream import Upstream, request_for


def stages(root):
    """Each stage's instructions, with the image's folders moved under `root`."""
    text = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "")
    text = re.sub("/opt/llmguard|/data", lambda folder: f"{root}{folder[0]}", text)
    for stage in text.split("\nFROM ")[1:]:
        yield [line.split(" ", 1) for line in stage.splitlines()[1:] if line and not line.startswith("#")]


def build(instructions, folder):
    """CI installs from the index. Elsewhere this environment lends the dependencies, which takes seconds."""
    lent = {} if os.environ.get("CI") else {"PYTHONPATH": sysconfig.get_path("purelib")}
    offline = {"PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_IGNORE_INSTALLED": "1"} if lent else {}
    python = Path(sys.base_prefix, "bin")
    environment = os.environ | lent | offline | {"PATH": f"{python}:{os.environ['PATH']}"}
    let_in = (ROOT / "deploy/Dockerfile.dockerignore").read_text().splitlines()
    folder.mkdir()
    for word, rest in instructions:
        if word == "COPY":
            *sources, target = rest.split()
            for source in sources:
                assert f"!{source}" in let_in
                (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, folder / target)
        elif word == "RUN":
            subprocess.run(rest, shell=True, cwd=folder, env=environment, check=True)
    return lent


@pytest.mark.timeout(900)
def test_the_images_commands_build_serve_report_health_and_stop(tmp_path):
    building, running = stages(tmp_path)
    lent = build(building, tmp_path / "build")
    image = dict(running)
    assert image["USER"] == "10001:10001"
    variables = dict(pair.split("=") for pair in shlex.split(os.path.expandvars(image["ENV"])))
    health = json.loads(image["HEALTHCHECK"].partition("CMD")[2])
    port = free_port()
    own = {"LLMGUARD_HOST": "127.0.0.1", "LLMGUARD_PORT": str(port), "LLMGUARD_ADMIN_PORT": str(free_port())}

    with Upstream() as upstream:
        environment = variables | lent | own | {"LLMGUARD_UPSTREAM": upstream.url}

        def healthy():
            return subprocess.run(health, env=environment, capture_output=True).returncode == 0

        assert not healthy()
        with subprocess.Popen(
            json.loads(image["ENTRYPOINT"]) + json.loads(image["CMD"]), env=environment
        ) as server:
            try:
                eventually(healthy, 60)
                path, body = request_for("openai-chat", "Hello?", stream=False)
                assert "x-llmguard-id" in httpx2.post(f"http://127.0.0.1:{port}{path}", content=body).headers
                console = httpx2.get(f"http://127.0.0.1:{own['LLMGUARD_ADMIN_PORT']}/", follow_redirects=True)
                assert "<form" in console.text  # the templates were installed too
            finally:
                server.terminate()
        assert server.returncode == 0
    assert (tmp_path / "data/llmguard.db").exists()
