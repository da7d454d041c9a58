"""An app outside production is an app of its own, named as in `support (env: staging)`.

Everything that is kept by app, from baselines to findings, is then kept by environment too.
"""

import re
from fnmatch import fnmatchcase

PRODUCTION = "production"
MAX_NAME = 32

_SUFFIX = re.compile(rf" \(env: ([\w.-]{{1,{MAX_NAME}}})\)$")
_OTHER_CHARACTERS = re.compile(r"[^\w.-]+")


def app_in(app: str, environment: str) -> str:
    name = _OTHER_CHARACTERS.sub("-", environment.strip().lower()[:MAX_NAME])
    if name in ("", "prod", PRODUCTION) or environment_of(app) == name:
        return app
    return f"{app} (env: {name})"


def environment_of(app: str) -> str:
    return found[1] if (found := _SUFFIX.search(app)) else PRODUCTION


def app_matches(app: str, pattern: str) -> bool:
    """A pattern that names no environment covers the app in all of them."""
    return fnmatchcase(app, pattern) or fnmatchcase(_SUFFIX.sub("", app), pattern)
