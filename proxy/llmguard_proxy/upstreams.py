"""Where a request goes. Its path chooses among the configured upstreams, and nothing else can."""

import re
from base64 import b64encode
from collections.abc import Mapping
from urllib.request import getproxies_environment, proxy_bypass

from starlette.types import Scope
from yarl import URL

from llmguard_proxy.headers import NOT_FORWARDED, Headers, end_to_end
from llmguard_proxy.reply import Reply

NO_ROUTE = Reply.error(404, "no_upstream", "no upstream is configured for this path")


def basic_auth(url: URL) -> bytes | None:
    return b"Basic " + b64encode(f"{url.user}:{url.password or ''}".encode()) if url.user else None


class Upstream:
    def __init__(self, address: str, prefix: str = "") -> None:
        url = URL(address)
        self.origin = url.origin()
        self.prefix = prefix.rstrip("/").encode()
        self.proxy = self._proxy()
        credentials = self.proxy and basic_auth(self.proxy)
        self.proxy_headers = b"proxy-authorization: %b\r\n" % credentials if credentials else b""
        self._base = url.raw_path.rstrip("/").encode()
        self._query = url.raw_query_string.encode()
        self._authorization = basic_auth(url)
        version = re.search(rb"/v\d\w*$", self._base)
        self._version = version[0] if version else None

    def _proxy(self) -> URL | None:
        proxies = getproxies_environment()
        proxy = proxies.get(self.origin.scheme)
        if not proxy or proxy_bypass(self.origin.host_port_subcomponent or ""):
            return None
        return URL(proxy if "://" in proxy else f"http://{proxy}")

    def target(self, scope: Scope) -> bytes:
        """The path and query to ask for, spelt as the client spelt them."""
        path: bytes = scope["raw_path"][len(self.prefix) :]
        if self._version and _starts_with_segments(path, self._version):
            path = path[len(self._version) :]
        query: bytes = scope["query_string"]
        if self._query:
            query = query + b"&" + self._query if query else self._query
        path = self._base + path or b"/"
        return path + b"?" + query if query else path

    def headers(self, scope: Scope) -> Headers:
        headers = end_to_end(scope["headers"], NOT_FORWARDED)
        if self._authorization and all(name != b"authorization" for name, _ in headers):
            headers.append((b"authorization", self._authorization))
        return headers


def _starts_with_segments(path: bytes, prefix: bytes) -> bool:
    return path.startswith(prefix) and path[len(prefix) : len(prefix) + 1] in (b"/", b"")


class Upstreams:
    def __init__(self, by_prefix: Mapping[str, str]) -> None:
        """The prefix "" takes every path that no other takes."""
        upstreams = [Upstream(address, prefix) for prefix, address in by_prefix.items()]
        self.all = sorted(upstreams, key=lambda upstream: -len(upstream.prefix))

    def choose(self, raw_path: bytes) -> Upstream | None:
        # A target such as `@host/` or `http://host/` starts with no segment, so it finds no upstream.
        for upstream in self.all:
            if _starts_with_segments(raw_path, upstream.prefix):
                return upstream
        return None
