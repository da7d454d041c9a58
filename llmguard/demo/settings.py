"""The demo's settings, which owe nothing to the user's own but the addresses and the admin token."""

import os
from pathlib import Path
from typing import Any

from llmguard.config import Settings, load_settings
from llmguard.conversation import TASK_SUCCESS
from llmguard.demo import agent
from llmguard.demo.apps import TRIAGE
from llmguard.demo.models import JUDGE, LARGE, SMALL
from llmguard.errors import LlmguardError
from llmguard.service.sockets import listen

_KEPT = {f"LLMGUARD_{name}" for name in ("HOST", "PORT", "ADMIN_HOST", "ADMIN_PORT", "ADMIN_TOKEN")}
_CRITERIA = ["relevance", "faithfulness", "completeness"]


def forget_the_environment() -> None:
    """Keeps the user's keys, database and HTTP proxy out of this process."""
    for name in list(os.environ):
        upper = name.upper()
        if (upper.startswith(("LLMGUARD_", "OPENAI_")) and upper not in _KEPT) or upper.endswith("_PROXY"):
            del os.environ[name]
    os.environ["no_proxy"] = "*"  # macOS also has proxy settings of its own


def demo_settings(provider_url: str, folder: Path, webhook: str | None = None, **addresses: Any) -> Settings:
    settings = load_settings(
        Path(os.devnull),
        upstream=provider_url,
        data_dir=folder,
        sample_rate=0.25,
        prices={
            f"{LARGE}*": {"input": 2.5, "output": 10},
            SMALL: {"input": 0.25, "output": 1},
            agent.MODEL: {"input": 1, "output": 4},
            JUDGE: {"input": 0.1, "output": 0.4},
        },
        checks={"rules": [{"check": "json", "app": TRIAGE, "action": "retry", "then": "pass"}]},
        judge={
            "model": JUDGE,
            "criteria": [*_CRITERIA, TASK_SUCCESS],
            "weights": dict.fromkeys(_CRITERIA, 1),
            "daily_calls": 1_000_000,
            "concurrency": 32,
        },
        # What takes days in production has a minute here.
        drift={"bucket_seconds": 0.5},
        conversations={"quiet_seconds": 3},
        notify={"targets": [{"url": webhook}] if webhook else []},
        findings={"every_minutes": 0.5, "judge_titles": False},
        calibration={"frozen_size": 10},
        feedback={"abandoned_minutes": 0.05},
        **addresses,
    )
    hosts = {"port": settings.host, "admin_port": settings.admin_host or settings.host}
    any_free = {
        port: 0
        for port, host in hosts.items()
        if port not in settings.model_fields_set and not _is_free(host, getattr(settings, port))
    }
    return settings.model_copy(update=any_free)


def _is_free(host: str, port: int) -> bool:
    try:
        listen(host, port, "").close()
    except LlmguardError:
        return False
    return True
