"""Every setting, with its default."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr, StringConstraints

from llmguard.config.calibration import CalibrationSettings
from llmguard.config.checks import ChecksSettings
from llmguard.config.conversations import ConversationsSettings
from llmguard.config.drift import DriftSettings
from llmguard.config.evals import EvalSettings
from llmguard.config.feedback import FeedbackSettings
from llmguard.config.findings import FindingsSettings
from llmguard.config.judge import JudgeSettings
from llmguard.config.notify import NotifySettings
from llmguard.config.prices import Price
from llmguard.config.proxy import BaseUrl, HttpUrl, ProxySettings
from llmguard.config.retention import RetentionSettings
from llmguard.config.review import ReviewSettings
from llmguard.config.sampling import SamplingSettings
from llmguard.config.section import Section
from llmguard.config.traces import TracesSettings

Port = Annotated[int, Field(ge=0, le=65535)]
PathPrefix = Annotated[str, StringConstraints(pattern=r"^/[^/]")]


class Settings(Section):
    upstream: BaseUrl | None = None
    """The base URL of the LLM API to forward to, such as `https://api.openai.com/v1`."""
    upstreams: dict[PathPrefix, BaseUrl] = Field(default_factory=dict)
    """More upstreams by path prefix, such as `/anthropic: https://api.anthropic.com`. The prefix is cut."""
    host: str = "127.0.0.1"
    """The address that both ports listen on."""
    port: Port = 8080
    """The proxy's port."""
    admin_host: str | None = None
    """The admin port's address, when it differs from `host`."""
    admin_port: Port = 9464
    """The port of the console, the API, metrics and health."""
    admin_url: HttpUrl | None = None
    """The address at which people reach the admin port, for links in alerts."""
    admin_token: SecretStr | None = None
    """The token for the console and API. Without one, a token is generated and kept in the data folder."""
    ingest_token: SecretStr | None = None
    """The token with which apps send traces. Without one, the store keeps a random token, which
    `llmguard ingest-token` prints."""
    data_dir: Path = Path(".llmguard")
    """The folder of the SQLite store and generated tokens."""
    database: SecretStr | None = None
    """A `postgresql://` or `sqlite:///` URL, in place of the data folder's store."""
    environment: str = ""
    """The environment, such as `staging`, of requests that name none in `x-llmguard-environment`."""
    worker: bool = True
    """Whether this process also judges, watches for drift and prunes. Turn off in proxy-only replicas."""
    sample_rate: Annotated[float, Field(ge=0, le=1)] | None = None
    """The exact fraction of exchanges to store. Without it, the sampler aims at a number a day."""
    redact: bool = True
    """Replace PII and secrets by placeholders before anything is stored or judged."""
    keep_text: bool = True
    """Turn off to store scores and counts but no text at all."""
    hash_key: SecretStr | None = None
    """The key under which user and session ids are hashed. Without one, the store keeps a random key."""
    prices: dict[str, Price] = Field(default_factory=dict)
    """US dollars a million tokens by model name or pattern, such as `my-model: {input: 0.2, output: 0.6}`.
    They go before the built-in list."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """How much to log."""

    proxy: ProxySettings = Field(default_factory=ProxySettings)
    traces: TracesSettings = Field(default_factory=TracesSettings)
    checks: ChecksSettings = Field(default_factory=ChecksSettings)
    conversations: ConversationsSettings = Field(default_factory=ConversationsSettings)
    sampling: SamplingSettings = Field(default_factory=SamplingSettings)
    judge: JudgeSettings = Field(default_factory=JudgeSettings)
    drift: DriftSettings = Field(default_factory=DriftSettings)
    notify: NotifySettings = Field(default_factory=NotifySettings)
    findings: FindingsSettings = Field(default_factory=FindingsSettings)
    review: ReviewSettings = Field(default_factory=ReviewSettings)
    feedback: FeedbackSettings = Field(default_factory=FeedbackSettings)
    calibration: CalibrationSettings = Field(default_factory=CalibrationSettings)
    retention: RetentionSettings = Field(default_factory=RetentionSettings)
    eval: EvalSettings = Field(default_factory=EvalSettings)

    @property
    def routes(self) -> dict[str, str]:
        """Every upstream by its path prefix; that of the default one is empty."""
        return ({"": self.upstream} if self.upstream else {}) | self.upstreams
