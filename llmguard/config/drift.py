"""Settings of the drift detector and its alerts."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat, SecretStr

from llmguard.config.proxy import http_url
from llmguard.config.section import Section


def _secret_url(url: SecretStr) -> SecretStr:
    http_url(url.get_secret_value())
    return url


class DriftSettings(Section):
    false_alarms_per_month: Annotated[float, Field(gt=0, le=1_000)] = 1
    """The most false alarms to expect a month from the whole deployment. Fewer means slower alarms."""
    smallest_failure_rise: PositiveFloat = 0.5
    """The smallest rise in a failure rate worth an alarm: 0.5 is half as many failures again."""
    smallest_score_drop: Annotated[float, Field(gt=0, lt=4)] = 0.1
    """The smallest drop in a graded score worth an alarm, in points on a scale of 1 to 5."""
    bucket_seconds: Annotated[float, Field(ge=0.05, le=300)] = 10
    """The longest that scores gather before the detector sees them. Heavy traffic is seen sooner."""
    webhook: Annotated[SecretStr, AfterValidator(_secret_url)] | None = None
    """A URL that gets one POST when any incident opens and one when it ends. See also `notify.targets`."""
    webhook_format: Literal["auto", "generic", "slack"] = "auto"
    """The webhook's body. `auto` is `slack` for Slack's own URLs and `generic` for all others."""
