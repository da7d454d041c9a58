"""Settings of findings."""

from pydantic import NonNegativeFloat, PositiveInt, SecretStr

from llmguard.config.judge import Text
from llmguard.config.proxy import HttpUrl
from llmguard.config.section import Section


class FindingsSettings(Section):
    every_minutes: NonNegativeFloat = 10
    """How often a worker searches the store, if it has changed. 0 leaves it to `llmguard findings`."""
    judge_titles: bool = True
    """Whether the judge, if there is one, writes a finding's title. That takes one call for each."""
    embedding_model: Text | None = None
    """A model whose vectors group requests into topics. Without one, they are grouped by their wording."""
    embedding_url: HttpUrl | None = None
    """The embedding model's OpenAI-compatible base URL. The default is the judge's, or else the upstream."""
    embedding_api_key: SecretStr | None = None
    """The embedding model's key. The default is the judge's, unless `embedding_url` is set."""
    embedding_daily_calls: PositiveInt = 2000
    """The most calls to the embedding model in a UTC day, each for up to 32 stored requests."""
