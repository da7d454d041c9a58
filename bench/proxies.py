"""Starts llmguard and its peers, each in front of the benchmark's upstream."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from bench.load import Proxy, free_port, on_its_own_core
from bench.workloads import MODEL

PEERS = Path.home() / ".cache/llmguard-peers"

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 8192; }
http {
  access_log off; client_max_body_size 0; client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi; keepalive_requests 1000000;
  upstream llm { server 127.0.0.1:UPSTREAM; keepalive 256; keepalive_requests 1000000; }
  server {
    listen 127.0.0.1:PORT;
    location / {
      proxy_pass http://llm; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_buffering off; proxy_request_buffering off;
    }
  }
}
"""
LITELLM = f"""
model_list:
  - model_name: {MODEL}
    litellm_params: {{model: openai/{MODEL}, api_base: "http://127.0.0.1:UPSTREAM/v1", api_key: sk-bench}}
general_settings: {{master_key: sk-bench}}
"""


@contextmanager
def started(
    command: list, config: str = "", env: dict | None = None, headers: dict | None = None
) -> Iterator[Proxy]:
    """PORT, SPARE and UPSTREAM stand for ports, and FOLDER for the folder that holds `config.yaml`."""
    port, upstream_port = free_port(), free_port()
    with tempfile.TemporaryDirectory() as folder:
        values = {"PORT": port, "SPARE": free_port(), "UPSTREAM": upstream_port, "FOLDER": folder}

        def filled(text: object) -> str:
            for name, value in values.items():
                text = str(text).replace(name, str(value))
            return str(text)

        Path(folder, "config.yaml").write_text(filled(config))
        with on_its_own_core([*map(filled, command)], Path(folder), port, env) as process:
            headers = {k: filled(v) for k, v in (headers or {}).items()}
            yield Proxy(port, upstream_port, process, headers, values["SPARE"])


def llmguard(*flags: object, config: str = "", env: dict | None = None) -> AbstractContextManager[Proxy]:
    where = ["--upstream", "http://127.0.0.1:UPSTREAM", "--port", "PORT", "--admin-port", "SPARE"]
    return started(
        [sys.executable, "-m", "llmguard", "serve", *where, "--config", "config.yaml", *flags], config, env
    )


def nginx() -> AbstractContextManager[Proxy]:
    return started(["nginx", "-e", "stderr", "-p", "FOLDER", "-c", "config.yaml"], NGINX)


def portkey() -> AbstractContextManager[Proxy]:
    server = PEERS / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js"
    headers = {"x-portkey-provider": "openai", "x-portkey-custom-host": "http://127.0.0.1:UPSTREAM/v1"}
    return started(["node", server, "--port=PORT", "--headless"], headers=headers)


def litellm() -> AbstractContextManager[Proxy]:
    command = [
        PEERS / "litellm/bin/litellm",
        "--config",
        "config.yaml",
        "--host",
        "127.0.0.1",
        "--port",
        "PORT",
    ]
    return started(command, LITELLM, {"LITELLM_LOCAL_MODEL_COST_MAP": "True"})


def sglang() -> AbstractContextManager[Proxy]:
    options = (
        "--host 127.0.0.1 --port PORT --backend openai --worker-urls http://127.0.0.1:UPSTREAM"
        " --log-level error --disable-health-check --history-backend none"
        " --prometheus-host 127.0.0.1 --prometheus-port SPARE"
    )
    return started([PEERS / "sglang/bin/python", "-m", "sglang_router.launch_router", *options.split()])


@contextmanager
def direct() -> Iterator[Proxy]:
    port = free_port()
    yield Proxy(port, port)
