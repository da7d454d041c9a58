"""Where the judge is, and which key may go there."""

import os
import re
from urllib.parse import urlsplit

from pydantic import SecretStr

from llmguard.config import Settings
from llmguard.errors import LlmguardError

OPENAI_HOST = re.compile(r"(\w+\.)?api\.openai\.com")
AZURE_DOMAINS = (".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")


def base_url(settings: Settings) -> str:
    if settings.judge.url:
        return settings.judge.url
    if not settings.upstream:
        raise LlmguardError("the judge has no address; give --judge-url, such as https://api.openai.com/v1")
    return openai_root(settings.upstream)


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


def public_url(url: str) -> str:
    """Without the places where a key can ride."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def credentials(url: str, configured: SecretStr | None) -> dict[str, str]:
    """The headers that carry the key, if there is one."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    key = configured.get_secret_value() if configured else ""
    if not key and parts.scheme == "https" and OPENAI_HOST.fullmatch(host):
        key = os.environ.get("OPENAI_API_KEY", "")
    if not (key := key.strip()):
        return {}
    if not (key.isascii() and key.isprintable()):
        raise LlmguardError("the judge's key holds a character that no key has; copy it again")
    azure = host.endswith(AZURE_DOMAINS) or "/openai/deployments/" in parts.path
    return {"Authorization": f"Bearer {key}"} | ({"api-key": key} if azure else {})
