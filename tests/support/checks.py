"""Running one check in a test, and made-up values for it to find."""

import random
import string

from llmguard.checks import Checker
from llmguard.config.checks import ChecksSettings
from llmguard.exchange import Choice
from tests.support.exchanges import make_exchange


def checker(*rules, **settings):
    return Checker(ChecksSettings(rules=list(rules), **settings))


def score(check, answer, options=None, **exchange):
    """The check's Score for a text or a Choice."""
    if isinstance(answer, Choice):
        answer, exchange = "", exchange | {"choices": [answer]}
    rule = {"check": check, **(options or {})}
    (result,) = checker(rule, defaults=False).run(make_exchange(answer, **exchange))
    assert result.status != "failed", result.reason
    return result


def noise(length, alphabet=string.ascii_letters + string.digits, seed=1):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def pem(body):
    return f"-----BEGIN RSA PRIVATE KEY-----\n{body}\n-----END RSA PRIVATE KEY-----"


# Built here, so that no scanner takes this file for a leak.
KEYS = [
    "sk-" + noise(48),
    "sk-proj-" + noise(40) + "-_" + noise(60),
    "sk-ant-api03-" + noise(93) + "AA",
    "sk-or-v1-" + noise(64, "0123456789abcdef"),
    "AKIA" + noise(16, string.ascii_uppercase + "234567"),
    "ghp_" + noise(36),
    "github_pat_" + noise(22) + "_" + noise(59),
    "glpat-" + noise(20),
    "AIza" + noise(35),
    "xoxb-" + noise(12, string.digits) + "-" + noise(24),
    "sk_live_" + noise(24),
    "hf_" + noise(34),
    "gsk_" + noise(52),
    "npm_" + noise(36),
    "SG." + noise(22) + "." + noise(43),
    "eyJ" + noise(30) + ".eyJ" + noise(50) + "." + noise(43),
    pem("\n".join(noise(64, seed=line) for line in range(5)) + "\nAb=="),
]
KEY = KEYS[0]
