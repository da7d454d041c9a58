"""The one way into llmguard for a finished exchange, whatever its source."""

from collections.abc import Callable

from llmguard.capture.batcher import ExchangeBatcher
from llmguard.capture.versions import Versions
from llmguard.checks import Checker
from llmguard.conversations.histories import Histories
from llmguard.environments import app_in
from llmguard.exchange import Exchange
from llmguard.llm.prices import Prices
from llmguard.privacy import clean_label
from llmguard.telemetry.metrics import Metrics

Step = Callable[[Exchange], None]

MAX_LABEL = 128
MAX_MODEL = 256
_MAX_READ = 1024  # bounds the work that a client can ask for, and leaves room for a value across the cut


class Ingest:
    """Call it once for each exchange, from any thread. It does no I/O."""

    def __init__(
        self,
        versions: Versions,
        prices: Prices,
        checker: Checker,
        batcher: ExchangeBatcher,
        metrics: Metrics,
        histories: Histories,
    ) -> None:
        self._prices = prices
        self._checker = checker
        self._batcher = batcher
        self._metrics = metrics
        self._steps: tuple[Step, ...] = (versions.identify, histories.complete, self._price, self._check)
        metrics.expect_faults("ingest")

    def __call__(self, exchange: Exchange, size: int = 0, enforce: Step | None = None) -> None:
        """Identifies, prices and checks the exchange, then passes it to the stages.

        `size` is roughly its size in bytes. A source that can still change the response passes `enforce`,
        which sees the scores before any stage does. A step that raises is counted, and the others still run.
        """
        for step in (*self._steps, enforce) if enforce else self._steps:
            try:
                step(exchange)
            except Exception as error:
                self._metrics.fault("ingest", error)
        _clean_labels(exchange)
        self._batcher.add(exchange, size)

    def _price(self, exchange: Exchange) -> None:
        exchange.model = (exchange.model or exchange.requested_model)[:_MAX_READ]
        if exchange.cost is None and (exchange.generated or exchange.detail == "no_content"):
            exchange.cost = self._prices.cost(exchange)

    def _check(self, exchange: Exchange) -> None:
        exchange.scores += self._checker.run(exchange)


def _clean_labels(exchange: Exchange) -> None:
    """Clients choose these names, and `/metrics` shows them without a token."""
    exchange.app = _label(exchange.app, MAX_LABEL)
    if exchange.environment:
        exchange.environment = _label(exchange.environment, MAX_LABEL)
        exchange.app = app_in(exchange.app, exchange.environment)
    exchange.prompt = _label(exchange.prompt, MAX_LABEL)
    exchange.requested_model = _label(exchange.requested_model, MAX_MODEL)
    exchange.model = _label(exchange.model, MAX_MODEL)
    if exchange.tags:
        exchange.tags = tuple([_label(tag, MAX_LABEL) for tag in exchange.tags])


def _label(name: str, limit: int) -> str:
    return clean_label(name[:_MAX_READ])[:limit]
