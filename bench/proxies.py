"""Starts llmguard and its peers, each in front of the benchmark's upstream."""

import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from bench.load import Proxy, free_port, on_its_own_core
from bench.upstream import authority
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
    command: list, config: str = "", env: dict | None = None, headers: dict | None = None, tls: bool = False
) -> Iterator[Proxy]:
    """PORT, SPARE and UPSTREAM stand for ports, and FOLDER for the folder of `config.yaml` and `ca.pem`."""
    port, upstream_port = free_port(), free_port()
    with tempfile.TemporaryDirectory() as folder:
        values = {"PORT": port, "SPARE": free_port(), "UPSTREAM": upstream_port, "FOLDER": folder}

        def filled(text: object) -> str:
            for name, value in values.items():
                text = str(text).replace(name, str(value))
            return str(text).replace("http://", "https://") if tls else str(text)

        Path(folder, "config.yaml").write_text(filled(config))
        authority().cert_pem.write_to_path(Path(folder, "ca.pem"))
        with on_its_own_core([*map(filled, command)], Path(folder), port, env) as process:
            headers = {k: filled(v) for k, v in (headers or {}).items()}
            yield Proxy(port, upstream_port, process, headers, values["SPARE"], tls)


def llmguard(
    *flags: object, config: str = "", env: dict | None = None, tls: bool = False
) -> AbstractContextManager[Proxy]:
    where = ["--upstream", "http://127.0.0.1:UPSTREAM", "--port", "PORT", "--admin-port", "SPARE"]
    return started(
        [sys.executable, "-m", "llmguard", "serve", *where, "--config", "config.yaml", *flags],
        config,
        env,
        tls=tls,
    )


def llmguard_tls() -> AbstractContextManager[Proxy]:
    return llmguard(config="proxy: {ca_file: FOLDER/ca.pem}", tls=True)


class _Collector(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-length: 0\r\n\r\n")


@contextmanager
def llmguard_traced() -> Iterator[Proxy]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
        with llmguard(env=endpoint) as proxy:
            yield proxy
        collector.shutdown()


def nginx_tls() -> AbstractContextManager[Proxy]:
    verifying = (
        "proxy_ssl_verify on; proxy_ssl_trusted_certificate FOLDER/ca.pem; proxy_ssl_protocols TLSv1.3;"
    )
    return nginx(NGINX.replace("proxy_buffering", f"{verifying} proxy_buffering"), tls=True)


def nginx(config: str = NGINX, tls: bool = False) -> AbstractContextManager[Proxy]:
    return started(["nginx", "-e", "stderr", "-p", "FOLDER", "-c", "config.yaml"], config, tls=tls)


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
