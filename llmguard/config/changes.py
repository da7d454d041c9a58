"""Which settings a running process can change."""

from typing import Any

from llmguard.config.section import Section
from llmguard.config.settings import Settings

# A section's name stands for all of its settings.
RELOADABLE = frozenset(
    {
        *("checks", "prices", "sample_rate", "sampling", "notify", "drift.webhook", "drift.webhook_format"),
        *("judge.criteria", "judge.rubrics", "judge.pass_at", "judge.weights", "judge.context_markers"),
        *("judge.rates", "judge.self_test", "findings"),
    }
)


def reloaded(running: Settings, wanted: Settings) -> tuple[Settings, list[str]]:
    """The settings to go on with, and the names of the changed ones that need a restart."""
    need_restart: list[str] = []

    def merge(old: Section, new: Section, prefix: str) -> Any:
        update = {}
        for name in type(old).model_fields:
            before, after = getattr(old, name), getattr(new, name)
            if prefix + name in RELOADABLE:
                update[name] = after
            elif isinstance(before, Section):
                update[name] = merge(before, after, f"{name}.")
            elif before != after:
                need_restart.append(prefix + name)
        return old.model_copy(update=update)

    return merge(running, wanted, ""), need_restart
