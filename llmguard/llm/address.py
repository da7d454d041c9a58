"""Where a model's API is, and which key may go there."""

import os
import re
from urllib.parse import parse_qsl, urlsplit

from pydantic import SecretStr

from llmguard import formats
from llmguard.errors import LlmguardError

OPENAI_HOST = re.compile(r"(\w+\.)?api\.openai\.com")
AZURE_GATEWAY = ".azure-api.net"
AZURE_DOMAINS = (".azure.com", ".azure.us", ".azure.cn", AZURE_GATEWAY)
CHAT_PATH = "/chat/completions"
EMBEDDINGS_PATH = "/embeddings"


def openai_root(upstream: str) -> str:
    """The base URL of an upstream's OpenAI-compatible API."""
    url = urlsplit(upstream)
    host, path = url.hostname or "", url.path.rstrip("/")
    if host == "generativelanguage.googleapis.com":
        path = "/v1beta/openai"
    elif host.endswith(AZURE_DOMAINS) and not path:
        path = "/openai/v1"
    elif not re.search(r"/(v\d+(alpha|beta)?\d*(/openai)?|deployments/[^/]+|endpoints/[^/]+)$", path):
        path += "/v1"
    return url._replace(path=path).geturl()


def chat_url(base_url: str) -> str:
    url = urlsplit(base_url)
    return url._replace(path=url.path.rstrip("/").removesuffix(CHAT_PATH) + CHAT_PATH).geturl()


def embeddings_url(base_url: str) -> str:
    url = urlsplit(base_url)
    root = url.path.rstrip("/").removesuffix(CHAT_PATH).removesuffix(EMBEDDINGS_PATH)
    return url._replace(path=root + EMBEDDINGS_PATH).geturl()


def api_url(url: str) -> str:
    """The URL itself if it is the whole address of an API that we read, or else its chat API's."""
    return url if formats.detect(urlsplit(url).path) else chat_url(openai_root(url))


def public_url(url: str) -> str:
    """Without the parts that can hold a key."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def key_for(url: str, configured: SecretStr | None, setting: str) -> str:
    """The configured key, or else OPENAI_API_KEY if the URL is OpenAI's own. Empty if there is none."""
    parts = urlsplit(url)
    key = configured.get_secret_value() if configured else ""
    if not key and parts.scheme == "https" and OPENAI_HOST.fullmatch(parts.hostname or ""):
        key, setting = os.environ.get("OPENAI_API_KEY", ""), "OPENAI_API_KEY"
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise LlmguardError(f"{setting} holds a character that no key has; copy it again")
    return key


def request_headers(url: str, wire_format: str, key: str) -> dict[str, str]:
    """What this API needs in every request. The key goes in one header only."""
    parts = urlsplit(url)
    headers = {"anthropic-version": "2023-06-01"} if wire_format == "anthropic-messages" else {}
    name = {"anthropic-messages": "x-api-key", "gemini": "x-goog-api-key"}.get(wire_format)
    # Azure's deployment URLs and gateways take a bearer token only from Entra ID, which issues JWTs.
    azure = "/openai/deployments/" in parts.path or (parts.hostname or "").endswith(AZURE_GATEWAY)
    if azure and not key.startswith("eyJ"):
        name = "api-key"
    if key:
        headers |= {name: key} if name else {"Authorization": f"Bearer {key}"}
    return headers


def without_secrets(text: str, url: str, key: str) -> str:
    """A server's words without the key, or any part of the URL that could be one."""
    parts = urlsplit(url)
    for secret in filter(None, (key, parts.password, *dict(parse_qsl(parts.query)).values())):
        # A short one, such as the dummy key `x`, also occurs inside ordinary words.
        edge = r"\b" if len(secret) < 8 and secret.isalnum() else ""
        text = re.sub(edge + re.escape(secret) + edge, "[key]", text)
    return text
