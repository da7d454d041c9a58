"""Settings of the judge."""

from pydantic import SecretStr

from llmguard.config.section import Section


class JudgeSettings(Section):
    model: str | None = None
    """The model that judges. The judge is off until one is named."""
    url: str | None = None
    """An OpenAI-compatible base URL. The default is the upstream."""
    api_key: SecretStr | None = None
    """The judge's own key. A client's key is never borrowed."""
