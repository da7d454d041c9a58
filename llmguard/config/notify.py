"""Settings of who is told about an incident."""

from typing import Annotated, Literal

from pydantic import Field, SecretStr

from llmguard.config.section import Section


class TargetSettings(Section):
    url: SecretStr
    """A webhook of Slack, Teams, Discord or your own, or an Apprise URL such as `pagerduty://...`."""
    apps: list[str] = Field(default_factory=lambda: ["*"], min_length=1)
    """The apps whose incidents it gets. `*` is a wildcard."""
    environments: list[str] = Field(default_factory=lambda: ["*"], min_length=1)
    """The environments whose incidents it gets, such as `production`."""
    format: Literal["auto", "generic", "slack"] = "auto"
    """The body for an `http` or `https` URL. `auto` goes by the host, and is `generic` for unknown ones."""


class NotifySettings(Section):
    targets: list[TargetSettings] = Field(default_factory=list)
    """Where to send one message when an incident opens and one when it ends."""
    gather_seconds: Annotated[float, Field(ge=0, le=30)] = 20
    """How long an incident's first message waits for more of its alarms."""
