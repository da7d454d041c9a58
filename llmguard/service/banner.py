"""What start-up prints: the base URL to give the app, and what is on or off."""

import sys

from llmguard.config import Settings
from llmguard.console.app import login_path
from llmguard.console.auth import TOKEN_FILE
from llmguard.judge import base_url
from llmguard.llm.address import public_url
from llmguard.service.run import Sidecar
from llmguard.store import Store


def _sampling(settings: Settings) -> str:
    if settings.sample_rate is not None:
        return f"{settings.sample_rate * 100:g}% of exchanges, and check failures"
    return f"about {settings.sampling.per_day:,} exchanges a day, and check failures"


def _privacy(settings: Settings) -> str:
    if not settings.keep_text:
        return "no text is stored"
    return (
        "on: PII and secrets are replaced before storing" if settings.redact else "OFF: text is kept as it is"
    )


def _judge(settings: Settings) -> str:
    if not settings.judge.model:
        return "off; turn it on with --judge-model"
    # A process that is no worker only queues, and need not know where the judge is.
    return settings.judge.model + (f" at {public_url(base_url(settings))}" if settings.worker else "")


def _store(store: Store, outage: str | None) -> str:
    return store.name + (f" is UNAVAILABLE, so exchanges wait in memory: {outage}" if outage else "")


def describe(sidecar: Sidecar, *, with_login: bool) -> str:
    runtime, settings = sidecar.runtime, sidecar.runtime.settings
    rows = []
    if sidecar.url:
        for prefix, upstream in settings.routes.items():
            rows.append(("Base URL", f"{sidecar.url}{prefix}  ->  {public_url(upstream)}"))
        rows.append(("Checks", ", ".join(sidecar.pipeline.checker.names) or "off"))
        rows.append(("Sampling", _sampling(settings)))
        rows.append(("Redaction", _privacy(settings)))
    rows += [
        ("Judge", _judge(settings)),
        ("Tracing", sidecar.pipeline.tracing.describe()),
        ("Store", _store(runtime.store, sidecar.store_outage)),
        ("Retention", sidecar.pipeline.retention.describe()),
        ("Metrics", f"{sidecar.admin_url}/metrics"),
        ("Console", sidecar.admin_url + (login_path(runtime) if with_login else "")),
    ]
    if not with_login and not settings.admin_token:
        rows.append(("Token", f"in {settings.data_dir / TOKEN_FILE}"))
    return "\n".join(["llmguard is running", *(f"  {name:<10} {value}" for name, value in rows)])


def print_banner(sidecar: Sidecar) -> None:
    """The login link holds the token, so it is kept out of logs."""
    print(describe(sidecar, with_login=sys.stdout.isatty()), flush=True)
