"""Keys in well-known formats, passwords in URLs, and inline files."""

import re

from llmguard.privacy.span import EDGE, Detector, Span

_KEYS = {
    "an Anthropic API key": r"sk-ant-[\w-]{20,}",
    "an OpenAI API key": r"sk-(?:proj|svcacct|admin)-[\w-]{20,}",
    "an OpenAI-style API key": r"sk-(?:\w{2,8}-){0,2}[A-Za-z0-9]{20}[\w-]*",
    "an AWS access key": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",
    "a GitHub token": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}",
    "a GitLab token": r"gl(?:pat|dt|rt|ptt)-[\w-]{20,}",
    "a Google credential": r"AIza[\w-]{30,}|ya29\.[\w.-]{30,}|GOCSPX-[\w-]{20,}",
    "a Slack token": r"(?:xox[abeoprs]|xapp)-\d[\w-]{10,}",
    "a Slack or Discord webhook": r"(?:hooks\.slack\.com/services/T|discord\.com/api/webhooks/\d)[\w/-]{30,}",
    "a Stripe key": r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}",
    "a model provider's API key": r"(?:hf_|gsk_|r8_|xai-|pplx-)[A-Za-z0-9]{30,}|nvapi-[\w-]{40,}",
    "a Pinecone or LangSmith key": r"(?:pcsk|lsv2)_[\w-]{40,}",
    "a package registry's token": r"npm_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{40,}|dckr_pat_[\w-]{20,}",
    "a Langfuse key": r"sk-lf-[\w-]{20,}",
    "a Tavily key": r"tvly-(?:[a-z]{3,4}-)?[A-Za-z0-9]{20,}",
    "an Atlassian token": r"AT[AC]TT[\w=-]{30,}|ATBB[\w=-]{24,}",
    "a Supabase key": r"sbp_(?:[a-z0-9]{2,5}_)?[A-Za-z0-9]{30,}|sb_secret_[\w-]{20,}",
    "a Notion token": r"(?:ntn_|secret_)[A-Za-z0-9]{40,}",
    "a Linear key": r"lin_(?:api|oauth)_[A-Za-z0-9]{30,}",
    "an Amazon Bedrock key": r"(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/=]{40,}",
    "a SendGrid key": r"SG\.[\w-]{20,24}\.[\w-]{30,}",
    "a cloud service's token": r"(?:do[opr]_v1_|shp(?:at|ca|pa|ss)_|dapi|SK)[0-9a-f]{32,}|hvs\.[\w-]{24,}",
    "a Telegram bot token": r"\d{8,10}:AA[\w-]{32,}",
    "a JSON web token": r"eyJ[\w-]{10,}(?:\.[\w-]*){0,4}",
}
_WHICH_KEY = [(what, re.compile(pattern, re.ASCII)) for what, pattern in _KEYS.items()]
_SAMPLE = re.compile(
    r"EXAMPLE|[Ee]xample|YOUR|[Yy]our[_A-Z-]|[_-](?:here|HERE)|(?i:placeholder|redacted|x{6})|0{12}"
)
# The token on jwt.io's front page, which tutorials copy.
_SAMPLE_CLAIMS = ".eyJzdWIiOiIxMjM0NTY3ODkwIi"

_KEY_BODY = re.compile(
    r"(?:(?:\s|\\[nr])*+(?:[A-Za-z0-9+/=]{16,}+|(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{1,80}+))++"
    r"(?:(?:[A-Za-z0-9+/=\s]|\\[nr]){0,64}+-----END [A-Z ]{1,40}+-----)?"
)
# A password may hold any of a URL's own signs, so it runs to the last @ before a query or the next URL.
_URL_PASSWORD = re.compile(
    r"://[^\s:/?\"]{0,64}+:(?!//)([^\s@\"]{1,128}+(?:@(?:(?!://|[?&]\w+=|[,;)'])[^\s@\"]){0,64}+(?=@)){0,8})@"
)
_WEB_PORT = re.compile(r"(?:http|ws)s?://[^:]*:(?:\d+|\$?\{\w+\}|\$\w+|<\w+>|port)[/?#]", re.IGNORECASE)
# $NAME, ${name}, <name>, {name}, [NAME_1], %s, ****, and words that ask for the reader's own value.
TEMPLATE = re.compile(
    r"\$[A-Za-z_]+|\$\{.*|\{.*\}|\$\(.*|<.*>|\[.*\]|%(?:\(\w+\))?s|[*.•…]+"
    r"|(?i:(?:my|the|new|db)?[_ -]?(?:pass(?:word|wd)?|pwd|secret|string|x+)|your.*)"
)


def _key(text: str, start: int, end: int) -> Span | None:
    value = text[start:end]
    if value.startswith("eyJ") and value.rstrip(".").count(".") < 2:
        return None
    value = value.rstrip(".")
    what = next((what for what, pattern in _WHICH_KEY if pattern.match(value)), "a key")
    certain = not _SAMPLE.search(value) and _SAMPLE_CLAIMS not in value
    return Span(start, start + len(value), "secret", value, certain, what=what)


def _private_key(text: str, start: int, end: int) -> Span | None:
    body = _KEY_BODY.match(text, end)
    if not body:
        return None
    key = "".join(body[0].replace("\\n", "").split())
    return Span(start, body.end(), "secret", key, not _SAMPLE.search(key[:64]), what="a private key")


def url_password_at(text: str, position: int) -> re.Match[str] | None:
    """The password of the URL whose `://` is at the position, as group 1."""
    is_port = _WEB_PORT.search(text, max(0, position - 5), position + 100)
    return None if is_port and is_port.start() < position else _URL_PASSWORD.match(text, position)


def _url_password(text: str, start: int, _end: int) -> Span | None:
    found = url_password_at(text, start)
    if not found:
        return None
    password = found[1]
    real = (
        len(password) >= 8
        and not (password.isalpha() and password.islower())
        and not re.search("(?i)password|secret", password)
    )
    certain = real and not TEMPLATE.fullmatch(password) and not _SAMPLE.search(password)
    return Span(*found.span(1), "secret", password, certain, what="a password in a URL")


def _cloud_key(text: str, start: int, end: int) -> Span:
    value = re.split(r"""[\s"'`*:]|=(?=[^=])""", text[start:end])[-1]
    certain = not _SAMPLE.search(value) and not value.isalpha()
    return Span(end - len(value), end, "secret", value, certain, what="a cloud account's secret key")


def _inline_file(text: str, start: int, end: int) -> Span:
    return Span(start, end, "file", text[start:end], certain=False)


DETECTORS = (
    Detector(r"data:[\w.+-]{1,20}/[\w.+-]{1,80};base64,[A-Za-z0-9+/=]{16,}", _inline_file),
    Detector(rf"{EDGE}(?:{'|'.join(_KEYS.values())})", _key),
    Detector(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----", _private_key),
    Detector(r"://[^\s:/\"]{0,64}:[^\s@\"]{1,128}@", _url_password, gate=r"://[^\s:/]*:[^\s@]+@"),
    Detector(
        r"(?i)(?:secret[_ ]?access[_ ]?key|accountkey)[\\\"'*]{0,2}(?: {0,20}[:=]| is:?)[\\\"'`* ]{0,5}"
        r"[a-z0-9+/]{40,}={0,2}",
        _cloud_key,
        gate=r"(?i)secret[_ ]?access[_ ]?key|accountkey",
    ),
)
