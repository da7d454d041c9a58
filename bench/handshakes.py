"""How many TLS handshakes an app with a request every ten seconds causes."""

import argparse
import time

import httpx2

from bench import proxies, upstream, workloads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=12)
    parser.add_argument("--seconds", type=float, default=10, help="between requests")
    arguments = parser.parse_args()

    chat = workloads.chat()
    with proxies.llmguard_tls() as proxy, upstream.playing(chat, proxy.upstream_port, tls=True):
        for body in chat.requests[: arguments.requests]:
            httpx2.post(f"http://127.0.0.1:{proxy.port}{chat.path}", content=body).raise_for_status()
            time.sleep(arguments.seconds)
    print(f"{upstream.connections.value} handshakes for {arguments.requests} requests")


if __name__ == "__main__":
    main()
