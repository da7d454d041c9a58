"""Passwords and tokens of no known format, in settings, code, commands and sentences."""

import re
from collections.abc import Iterator

from llmguard.privacy.cues import words
from llmguard.privacy.cues.cue import Cue
from llmguard.privacy.secrets import TEMPLATE
from llmguard.privacy.span import Span

_QUOTED = (
    r"""(?:"([^"\n]{1,256}+)"|'((?:[^"\n]|"(?=\w)){1,256}?)'(?!\w)|`([^"`\n]{1,256}+)`"""
    r"""|[“„«「『‘]([^"\n]{1,256}?)[”“»」』’])"""
)
# A bare value ends before the next parameter of a URL or a connection string, or at a tag.
_BARE = (
    r"""["'`]?+(?![,:})\]{\[])(?P<bare>(?:[^\s"'`\\&,;<\u0530-\U0010ffff]|\\(?![nrt])"""
    r"""|[&,;<](?![\w-]{1,40}[=>]|[\s/"']|$)(?=[!-~])){1,256}+)"""
)
# In `input("Password: ")` the quote closes a string, and opens none.
_VALUE = re.compile(rf"(?!.[\s,:;}})\]]){_QUOTED}|{_BARE}")
_VALUE_OF_QUOTED_KEY = re.compile(rf"(?:\[\s*+)?(?:{_QUOTED}|(?P<bare>\d++))")

_VARIANT = r"(?i:s|[_-]?(?:\d|new|old|confirm(?:ation)?|hash|value|plain|base|prod|dev))?"
_ASSIGNED = re.compile(
    rf"""{_VARIANT}(?:["']?,?\s{{1,40}}["']?value|: (?:str|string)(?= =))?{words.ASSIGNS}"""
)
_IN_ELEMENT = re.compile(rf"{_VARIANT}>(?:<!\[CDATA\[)?([^<\"\n]{{1,256}}?)(?:\]\]>)?</")
_BEFORE_QUOTE = re.compile(r"""(?: |\(|["'], ?(?=.[^"']{1,256}.\)))(?=["'`“„«「])""")
_SAID = re.compile(words.SAYS)
_NEXT_WORD = re.compile(
    rf"(?:'?{words.LETTER}{{1,6}})?(?: (?:saya|ku|mea|mitt|μου|שלי|من))? (?=\S*\d)|(?<![ -~])"
)
_OPTION = re.compile(r"(?<![\w-])--?(?:[a-z]+-){0,3}\Z")
_IS = re.compile(r"\S*(?: \S+){0,2} (?!to |be |was |on )[^\s:]+ ")
_MINE = re.compile(r"(?i)\b(?:my|our) (?:\w+ )?\Z")
# In nested JSON, a string's closing quote reads as an apostrophe.
_STRING_ENDS = r"""["\r\n]|'[,}\]]|\Z"""
_SETTING_ENDS = re.compile(rf"[ \t]*(?:[;&]|{_STRING_ENDS})| [\w-]+=")
_SENTENCE_ENDS = re.compile(rf"[.,!]?(?:{_STRING_ENDS})|[.,!] | and ")

_CODE = re.compile(
    r"\$?[A-Za-z_][\w.]*[(\[].*|[A-Za-z_]+(?:(?:\.|::|->)[A-Za-z_]+)+|\w*(?:_password|Password)\d?"
)
_UNLIKE_A_WORD = re.compile(r"[0-9]|[!@#$%^&*+].|^[A-Z][a-z]+[A-Z][a-z]")
_MEASURE = re.compile(r"(?i)\d+-(?:\d\d?|[a-z]+)|(?:sha|aes|md|utf|base|pbkdf|argon)-?\d+(?:id)?|https?:.*")
# What is said of a password, and the types that code gives one.
_DESCRIPTION = re.compile(
    r"(?i)[a-z]+(?:ed|ing|[ai]ble|ly)|(?:in)?(?:correct|valid|secure)|wrong|weak|strong|empty|blank|reset|safe"
    r"|optional|unknown|hidden|forgotten|lost|stolen|different|fine|none|null|true|false|text|(?:secret)?str"
    r"|\w*(?:correc?t|[kc]orre[kt]t|v[aá]lid|g[uü]ltig|segur|sicher|obligat|expir|errat|верн|правильн)\w*"
    r"|falsch|abgelaufen|erforderlich|débil|fuerte|sbagliata|felaktigt|forkert|salah"
)
_RANDOM = re.compile(r"""["'`]?([\w+/=.~%-]{16,2000})""", re.ASCII)
_LETTER_AND_DIGIT = re.compile(r"[A-Za-z][_-]?[0-9]|[0-9][_-]?[A-Za-z]")
_TOKEN_LINK = re.compile(rf"{_VARIANT}(?:{words.ASSIGNS}|>| is:? | )")
_NOT_SECRET = re.compile(
    r"(?i)(?:public|pub|cache|primary|foreign|partition|sort|idempotency|object|s3|row|page|next)[_ -]?\Z"
)
_LOGIN = re.compile(r"""[ =]?["']?[\w.@+-]{0,64}:(?!//|\d+(?![^\s"']))([^\s"']{1,128}+)""")
_LOGIN_AT_HOST = re.compile(
    r"(?<=[A-Za-z\d]):([^\s\"'/][^\s\"']{3,127})@(?!sha256)"
    r"(?:tcp\(|[A-Za-z][\w-]*+(?![.@]\w)|[\w.-]++[:/]\w)"
)
_PASS = re.compile(r"(?!\d+\Z)\S{6,}")
_WORDS = re.compile(rf"(?:{words.LETTER}{{1,20}}+ ){{2,23}}{words.LETTER}{{1,20}}+")
_FUNCTION_WORD = re.compile(
    r"(?i)\b(?:an?|the|is|are|be|to|of|in|on|at|for|with|or|if|not|no|too|that|this|it|you|your|must|should)\b"
)
_REPLY = re.compile(rf"\s*(?:{words.LETTER}{{1,15}}?[ ,'’:]{{1,2}}){{0,4}}")


def _secret(text: str, start: int, end: int) -> Iterator[Span]:
    value = text[start:end]
    if len(value) >= 3 and not TEMPLATE.fullmatch(value):
        yield Span(start, end, "secret", value, certain=False)


def _value(text: str, position: int, pattern: re.Pattern[str] = _VALUE) -> tuple[int, int, bool]:
    """The start and end of the value at a position, which are equal if there is none, and if it is quoted."""
    found = pattern.match(text, position)
    if not found or not found.lastindex:
        return position, position, False
    start, end = found.span(found.lastindex)
    return (
        (start, start + len(found["bare"].rstrip(".:)*}]")), False) if found["bare"] else (start, end, True)
    )


def _looks_like_password(value: str) -> bool:
    long_enough = len(value) >= (4 if value.isdigit() else 6)
    unusual = long_enough and _UNLIKE_A_WORD.search(value)
    return bool(unusual) and not (_CODE.fullmatch(value) or _MEASURE.fullmatch(value) or value == "SecretStr")


def _could_be_password(value: str) -> bool:
    """A plain word, or several with hyphens, which counts only where nothing else can be meant."""
    return len(value) >= 5 and value.replace("-", "").isalpha() and not _DESCRIPTION.fullmatch(value)


def _in_setting(text: str, start: int, end: int) -> Iterator[Span]:
    """`password = …`, `"password": …`, `<password>…` or `--password …`."""
    is_option = _OPTION.search(text, max(0, start - 40), start)
    if element := _IN_ELEMENT.match(text, end):
        yield from _secret(text, *element.span(1))
    elif link := _ASSIGNED.match(text, end):
        quoted_key = link[0].lstrip("s")[:1] in "\"'"
        first, last, quoted = _value(text, link.end(), _VALUE_OF_QUOTED_KEY if quoted_key else _VALUE)
        value = text[first:last]
        named = text[start:end].isupper() or is_option
        literal = link[0].endswith("=") and named and "(" not in value
        word_alone = " =" not in link[0] and _could_be_password(value) and _SETTING_ENDS.match(text, last)
        if quoted or literal or word_alone or _looks_like_password(value):
            yield from _secret(text, first, last)
    elif text.startswith(" ", end) and is_option:
        first, last, quoted = _value(text, end + 1)
        if quoted or (
            text[first:last] not in ("option", "flag", "and", "argument") and text[first:last][:1] != "-"
        ):
            yield from _secret(text, first, last)


def _in_sentence(text: str, start: int, end: int) -> Iterator[Span]:
    """`WITH PASSWORD '…'`, or "my password is …" in any language."""
    if link := _BEFORE_QUOTE.match(text, end) or _SAID.match(text, end):
        first, last, quoted = _value(text, link.end())
        value = text[first:last]
        # In English prose "the password is …" mostly goes on to describe it.
        mine = _MINE.search(text, max(0, start - 24), start)
        stated = mine or (_IS.fullmatch(link[0]) and (value.istitle() or not link[0].endswith(" is ")))
        last_word = stated and _could_be_password(value) and _SENTENCE_ENDS.match(text, last)
        if quoted or last_word or _looks_like_password(value):
            yield from _secret(text, first, last)
            return
    if link := _NEXT_WORD.match(text, end):
        first, last, _ = _value(text, link.end())
        if _looks_like_password(text[first:last]):
            yield from _secret(text, first, last)


def _passphrase(text: str, start: int, end: int) -> Iterator[Span]:
    """Three or more words without quotes, unless they are a sentence about the passphrase."""
    link = _ASSIGNED.match(text, end) or (
        _MINE.search(text, max(0, start - 24), start) and _SAID.match(text, end)
    )
    phrase = link and _WORDS.match(text, link.end())
    if phrase and _SENTENCE_ENDS.match(text, phrase.end()) and not _FUNCTION_WORD.search(phrase[0]):
        yield from _secret(text, *phrase.span())


def _password(text: str, start: int, end: int) -> list[Span]:
    found = list(_in_setting(text, start, end))
    # By itself "pass" is a verb, a verdict or a ticket, so a count or a short word after it is no password.
    if text[start:end].lower().lstrip("_") in ("pass", "pw"):
        return [one for one in found if text[start:end].isupper() or _PASS.fullmatch(one.key)]
    return found or list(_in_sentence(text, start, end))


def _password_in_reply(reply: str) -> Iterator[Span]:
    alone = reply.strip()
    if _could_be_password(alone) and not alone.istitle():
        yield from _secret(reply, reply.index(alone), reply.index(alone) + len(alone))
    elif opening := _REPLY.match(reply):
        for word in re.finditer(r"(?<![!-~À-ԯ])[!-~À-ԯ“„«「]", reply[: opening.end() + 8]):
            first, last, quoted = _value(reply, word.start())
            if (quoted or _looks_like_password(reply[first:last])) and len(
                reply[last:].lstrip(".,!").split()
            ) <= 1:
                yield from _secret(reply, first, last)


def _token(text: str, start: int, end: int) -> Iterator[Span]:
    link = _TOKEN_LINK.match(text, end)
    token = link and _RANDOM.match(text, link.end())
    if (
        token
        and _LETTER_AND_DIGIT.search(token[1], 0, 100)
        and not _NOT_SECRET.search(text, max(0, start - 12), start)
    ):
        yield from _secret(text, token.start(1), token.start(1) + len(token[1].rstrip(".")))


def _login(text: str, _start: int, end: int) -> Iterator[Span]:
    if login := _LOGIN.match(text, end):
        yield from _secret(text, *login.span(1))


def _argument(text: str, _start: int, end: int) -> Iterator[Span]:
    yield from _secret(text, *_value(text, end)[:2])


def _login_at_host(text: str, start: int, end: int) -> Iterator[Span]:
    """`user:password@host` with no scheme before it."""
    login = _LOGIN_AT_HOST.match(text, start, end + 200)
    if login and _looks_like_password(login[1]):
        yield from _secret(text, *login.span(1))


CUES = (
    Cue(words.PASSWORD, _password, _password_in_reply),
    Cue(r"pass[ _-]?phrase|(?:seed|recovery|secret)[ _-]?phrase", _passphrase),
    Cue(
        r"(?:secret|api|access|private|encryption|signing)[_-]?key|[a-z][_-]secret|(?-i:[a-z]Secret)",
        _in_setting,
    ),
    Cue(
        r"secret(?:[_ -]?key)?|token|credential|signature|bearer|authorization\W{1,4}(?:basic|token)"
        r"|(?:api|access|account|subscription|auth|licen[cs]e) ?key|_auth|[_?&-]key|(?-i:Key)|[?&]sig|密钥",
        _token,
    ),
    Cue(r"\s(?-i:-[uU]|--(?:proxy-)?user\b|--auth\b)", _login),
    Cue(
        r"(?:(?:sshpass|docker login|mongosh)(?: [^\s\"]+){0,6}? -p|redis-cli(?: [^\s\"]+){0,6}? -a) ",
        _argument,
    ),
    Cue(r"(?:mysql|mariadb)\w*(?: [^\s\"]+){0,6}? (?-i:-p)", _argument),
    Cue(r":[^\s\"'/:][^\s\"':@]*@", _login_at_host),
)
