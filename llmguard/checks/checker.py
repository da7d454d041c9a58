"""Runs the rules over an exchange, and decides what the enforcing ones do about it."""

from collections.abc import Sequence

from msgspec import Struct

from llmguard.checks import catalog
from llmguard.checks.answer import Answer
from llmguard.checks.remainder import Remainder, ResponseString
from llmguard.checks.rule import Rule, Scope, severity, unchecked
from llmguard.config.checks import ChecksSettings, RuleSettings
from llmguard.errors import LlmguardError
from llmguard.exchange import Choice, Exchange
from llmguard.score import Score


class Block(Struct, frozen=True):
    """Send `answer` in place of the model's; when it is None, an error with `status` and `message`."""

    rules: tuple[str, ...]
    answer: str | None
    status: int
    message: str


class Retry(Struct, frozen=True):
    """Ask the upstream again."""

    rules: tuple[str, ...]


class Checker:
    def __init__(self, settings: ChecksSettings, functions: Sequence[catalog.Check] = ()) -> None:
        """Raises LlmguardError for a bad rule. `functions` are more checks, which apply everywhere."""
        configured, switches = _read_rules(settings.rules)
        configured += [Rule(RuleSettings(check=getattr(one, "__name__", "")), one) for one in functions]
        defaults = [Rule(RuleSettings(check=name)) for name in catalog.DEFAULTS if settings.defaults]

        # Each rule, with the scopes in which it is turned off or replaced.
        self._rules: list[tuple[Rule, list[Scope]]] = []
        for rule in (*defaults, *configured):
            overrides = [*switches, *configured] if rule in defaults else switches
            exceptions = [scope for scope in overrides if scope.name == rule.name]
            if not any(scope.everywhere for scope in exceptions):
                self._rules.append((rule, exceptions))
        order = list(dict.fromkeys(rule.name for rule in (*defaults, *configured)))
        self._rules.sort(key=lambda entry: order.index(entry[0].name))

        rules = [rule for rule, _ in self._rules]
        scoped = any(exceptions or not rule.everywhere for rule, exceptions in self._rules)
        self._unscoped = None if scoped else rules
        self._enforcing = [entry for entry in self._rules if entry[0].settings.action != "observe"]
        self._leak_guards = [entry for entry in self._enforcing if entry[0].guards_leaks]
        self.can_enforce = bool(self._enforcing)
        self.versions = {rule.name: rule.version for rule in rules}
        self.names = tuple(self.versions)

    def run(self, exchange: Exchange) -> list[Score]:
        """One Score for each rule in scope, and none where nothing was generated. Never raises."""
        if not exchange.generated:
            return []
        rules = self._unscoped or _in_scope(self._rules, exchange)
        choices = exchange.choices
        if len(choices) > 1:
            answers = [Answer(exchange, choice) for choice in choices]
            return [rule.score_worst(answers) for rule in rules]
        answer = Answer(exchange, choices[0] if choices else Choice())
        return [rule.score(answer) for rule in rules]

    def enforces(self, exchange: Exchange) -> bool:
        """Whether the response must be held. The request is enough, even an unparsed one."""
        return bool(self._enforcing and _in_scope(self._enforcing, exchange, if_unknown=True))

    def guards_leaks(self, exchange: Exchange) -> bool:
        """Whether an enforcing rule must read every string of the response, even of an error."""
        return bool(self._leak_guards and _in_scope(self._leak_guards, exchange, if_unknown=True))

    def check_remainder(self, exchange: Exchange, strings: Sequence[ResponseString] | None) -> None:
        """Runs those rules on the rest of the response, and keeps each one's worse score.

        `strings` is None for a body that could not be read.
        """
        remainder = Remainder(exchange, strings or ())
        scores = {(score.source, score.name): score for score in exchange.scores}
        for rule in _in_scope(self._leak_guards, exchange, if_unknown=not exchange.generated):
            score = (
                rule.did_not_run("the response is unreadable") if strings is None else rule.score(remainder)
            )
            key = score.source, score.name
            if key not in scores or score.passed is False or unchecked(score):
                scores[key] = min(scores.get(key, score), score, key=severity)
        exchange.scores = list(scores.values())

    def decide(self, exchange: Exchange, attempt: int) -> Block | Retry | None:
        """What to do once `exchange.scores` are set. Attempts count from 1, and None passes the answer."""
        if exchange.outcome == "cancelled":
            return None
        has_answer = exchange.outcome != "upstream_error" and exchange.detail != "no_generation"
        rules = self._enforcing if has_answer else self._leak_guards
        scores = {score.name: score for score in exchange.scores if score.source == "check"}
        blocking, retrying = [], []
        for rule in _in_scope(rules, exchange, if_unknown=not exchange.generated):
            score, settings = scores.get(rule.name), rule.settings
            if score is None or unchecked(score):
                if settings.on_error == "block":
                    blocking.append(rule)
            elif score.passed is False:
                if settings.action == "retry" and attempt <= settings.retries and exchange.generated:
                    retrying.append(rule)
                elif settings.then == "block":
                    blocking.append(rule)
        if blocking:
            return _block(blocking)
        return Retry(tuple(rule.name for rule in retrying)) if retrying else None


def _read_rules(entries: Sequence[RuleSettings]) -> tuple[list[Rule], list[Scope]]:
    """The rules that run, and those that only turn another off."""
    rules: list[Rule] = []
    switches = [Scope(entry) for entry in entries if entry.action == "off"]
    names = [*catalog.BUILT_IN, *(Scope(entry).name for entry in entries if entry.action != "off")]
    for number, entry in enumerate(entries, 1):
        try:
            name = Scope(entry).name
            if entry.action == "off":
                if name not in names:
                    catalog.find(entry.check)
            elif any(rule.name == name and not _for_different_apps(rule.settings, entry) for rule in rules):
                raise LlmguardError(f"an earlier rule is also called `{name}`; give this one a `name`")
            else:
                rules.append(Rule(entry))
        except LlmguardError as error:
            raise LlmguardError(f"checks.rules, rule {number} ({entry.check}): {error}") from error.__cause__
    return rules, switches


def _for_different_apps(one: RuleSettings, other: RuleSettings) -> bool:
    """Such rules can share a name."""
    apps = [*set(one.app), *set(other.app)]
    return bool(one.app and other.app) and len(set(apps)) == len(apps) and not set("*?[") & set("".join(apps))


def _in_scope(
    rules: Sequence[tuple[Rule, list[Scope]]], exchange: Exchange, *, if_unknown: bool = False
) -> list[Rule]:
    return [
        rule
        for rule, exceptions in rules
        if (rule.everywhere or rule.covers(exchange, if_unknown=if_unknown))
        and not (exceptions and any(scope.covers(exchange) for scope in exceptions))
    ]


def _block(rules: list[Rule]) -> Block:
    names, first = tuple(rule.name for rule in rules), rules[0].settings
    message = first.message or f"llmguard blocked this answer (rules: {', '.join(names)})"
    return Block(names, first.fallback, first.status, message)
