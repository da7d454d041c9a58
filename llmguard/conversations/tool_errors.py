"""Each tool's rate of errors, on all traffic. It is watched like a check named `tool:NAME`."""

from collections.abc import Iterator, Sequence

from prometheus_client import Counter
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange
from llmguard.privacy import clean_label
from llmguard.runtime import Runtime, Stage
from llmguard.score import Score
from llmguard.store import exchanges
from llmguard.telemetry.conversations import tool_results
from llmguard.telemetry.labels import OTHER, LabelSet
from llmguard.tool_results import SIGNAL_PREFIX, error_in, steps_backwards

MAX_TOOLS = 200  # over all apps
LONGEST_NAME = 128
UNKNOWN = "unknown"


def _new_results(exchange: Exchange) -> Iterator[tuple[str, bool]]:
    """Each result that this request is the first to carry: its tool, and whether it is an error."""
    messages = exchange.messages
    if step := next(steps_backwards(messages), None):
        offered = {tool.name for tool in exchange.tools}
        for call, result in step:
            if result:
                failed = error_in(result) is not None
                # A name that the model made up is no tool of the app's.
                yield OTHER if failed and offered and call.name not in offered else call.name, failed
    elif step is None:  # the provider holds the calls
        yield from (
            (UNKNOWN, error_in(message) is not None) for message in messages if message.role == "tool"
        )


def _label(tool: str) -> str:
    return clean_label(tool[: 2 * LONGEST_NAME])[:LONGEST_NAME]


def _score(tool: str, failed: bool) -> Score:
    return Score(SIGNAL_PREFIX + tool, "check", "scored", float(not failed), not failed, None)


class ToolErrors(Stage):
    """These are no scores of the exchange, since a tool's failure is not the answer's."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._results = tool_results(runtime.metrics.registry)
        self._places = LabelSet(MAX_TOOLS)
        self._series: dict[tuple[str, str], list[tuple[Counter, Score]]] = {}

    def observe(self, batch: Sequence[Exchange]) -> None:
        for exchange in batch:
            messages = exchange.messages
            # A request that got no answer is sent again, and would count twice.
            has_tools = exchange.tools or (messages and messages[-1].role == "tool")
            if has_tools and exchange.generated and exchange.enforced != "retried":
                for tool, failed in _new_results(exchange):
                    series = self._series.get((exchange.app, tool)) or self._place(exchange.app, tool)
                    counter, score = series[failed]
                    counter.inc()
                    self.runtime.signal(exchange, score)

    async def stored(self, connection: AsyncConnection, batch: Sequence[Exchange]) -> None:
        """Notes the errors beside the failed checks, where an alarm's examples and searches find them."""
        for exchange in batch:
            if errors := {_score(_label(tool), failed) for tool, failed in _new_results(exchange) if failed}:
                await exchanges.put_scores(connection, exchange, list(errors), None)

    def _place(self, app: str, tool: str) -> list[tuple[Counter, Score]]:
        app, tool = self.runtime.metrics.labels.app.admit(app), _label(tool)
        if self._places.admit(f"{app}\n{tool}") == OTHER:
            tool = OTHER
        if (app, tool) not in self._series:
            # Both begin at zero, so that Prometheus sees the first error as an increase.
            self._series[app, tool] = [
                (self._results.labels(app, tool, result), _score(tool, result == "error"))
                for result in ("ok", "error")
            ]
        return self._series[app, tool]
