"""Keys in well-known formats, credentials known by their label, and inline files."""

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
_URL_PASSWORD = re.compile(r"://[^:]*:(.*)@")

_PASSWORD = r"pass(?:word|wd|phrase|code|wort)|pwd|mot de passe"
_TOKEN = r"secret|token|(?:api|access|secret|private|account|subscription|auth)[_ -]?key|signature"
# A bare value ends before the next parameter of a URL or a connection string, or at a tag.
_VALUE = re.compile(
    r"""\\?(?P<quote>["'`])(?P<quoted>[^"'`\\\n]{4,256}+)\\?(?P=quote)"""
    r"""|\\?["'`]?(?P<bare>(?:[^\s"'`\\&,;<]|[&,;<](?![\w-]{1,40}[=>]|[\s/"']|$)){1,128}+)"""
)
_IS_PASSWORD = re.compile(_PASSWORD, re.IGNORECASE)
# $NAME, ${name}, <name>, {name}, [NAME_1], %s, ****, a call or look-up in code, and stand-in words.
_VARIABLE = re.compile(
    r"\$[A-Za-z_]+|\$?\{.*\}|<.*>|\[.*\]?|%(?:\(\w+\))?s|\*+|[A-Za-z_][\w.]*[(\[][A-Za-z_.(\[\])]*"
    r"|(?i:(?:my|the|new|db)?[_ -]?(?:pass(?:word|wd)?|pwd|secret|string|x+)|your.*)"
)
_RANDOM = re.compile(r"[\w+/=.~%-]{16,}", re.ASCII)
_DIGIT_OR_SIGN = re.compile(r"[0-9]|[!@#$%^&].")
_LETTER_AND_DIGIT = re.compile(r"[A-Za-z][_-]?[0-9]|[0-9][_-]?[A-Za-z]")
_CLOUD_LABEL = re.compile(r"(?i)secret[_ ]?access[_ ]?key|accountkey")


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


def _url_password(text: str, start: int, end: int) -> Span | None:
    found = _URL_PASSWORD.match(text, start, end)
    if not found:
        return None
    password = found[1]
    real = (
        len(password) >= 8
        and not (password.isalpha() and password.islower())
        and not re.search("(?i)password|secret", password)
    )
    certain = real and not _VARIABLE.fullmatch(password) and not _SAMPLE.search(password)
    return Span(*found.span(1), "secret", password, certain, cued=certain, what="a password in a URL")


def _labelled(text: str, start: int, end: int) -> Span | None:
    found = _VALUE.match(text, end - 1)
    if not found:
        return None
    group = "quoted" if found["quoted"] else "bare"
    value = found[group] if found["quoted"] else found[group].rstrip(".:)*")
    if _IS_PASSWORD.match(text, start):
        unlike_a_word = len(value) >= 6 and _DIGIT_OR_SIGN.search(value)
        if not (found["quoted"] or unlike_a_word) or _VARIABLE.fullmatch(value):
            return None
    else:
        token = _LETTER_AND_DIGIT.search(value) and _RANDOM.match(text, found.start(group))
        if not token or not _LETTER_AND_DIGIT.search(token[0]):
            return None
        value = token[0].rstrip(".")
    certain = len(value) >= 40 and bool(_CLOUD_LABEL.search(text, max(0, start - 8), end))
    start = found.start(group)
    # An ordinary word is not hunted through the rest of the exchange.
    cued = len(value) >= 6 and not value.isalpha()
    certain = certain and not _SAMPLE.search(value)
    return Span(start, start + len(value), "secret", value, certain, cued, "a cloud account's secret key")


def _inline_file(text: str, start: int, end: int) -> Span:
    return Span(start, end, "file", text[start:end], certain=False)


DETECTORS = (
    Detector(r"data:[\w.+-]{1,20}/[\w.+-]{1,80};base64,[A-Za-z0-9+/=]{16,}", _inline_file),
    Detector(rf"{EDGE}(?:{'|'.join(_KEYS.values())})", _key),
    Detector(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----", _private_key),
    Detector(r"://[^\s:/@?]{0,64}:[^\s/@?\"]{1,128}@", _url_password, gate=r"://[^\s:/@?]*:[^\s/@?]+@"),
    Detector(
        rf"(?i)(?:{_PASSWORD}|{_TOKEN}|[?&](?:key|sig))(?:\\?[\"']|\*\*)?(?: ?[:=]| is:? )[ *]{{0,4}}[^ *]"
        r"|(?:bearer|authorization: (?:basic|token)) \w",
        _labelled,
        gate=rf"(?i)(?:{_PASSWORD})[\\\"'* ]*(?:[:=]|is\b)"
        rf"|(?:{_TOKEN}|[?&](?:key|sig)|bearer|authorization: \w+)"
        r"(?:[\\\"'`* :=]|\bis\b)+[\w+/.~%-]{12}",
    ),
)
