"""Builds every part of a running llmguard and connects them. This file shows the life of an exchange.

A source, such as the proxy's observer, reads an exchange and calls `ingest`. That names its app and prompt
version, prices it and checks it. The linker joins it to a conversation and passes it to the stages below.
"""

import asyncio
from collections.abc import Callable

from llmguard.calibration.worker import Calibration
from llmguard.capture.batcher import ExchangeBatcher
from llmguard.capture.ingest import Ingest
from llmguard.capture.observer import TrafficObserver
from llmguard.capture.traces.receiver import TraceReceiver
from llmguard.capture.tracing import Tracing
from llmguard.capture.traffic import Traffic
from llmguard.capture.versions import Versions
from llmguard.checks import Checker
from llmguard.config import Settings
from llmguard.conversations.histories import Histories
from llmguard.conversations.linker import Linker
from llmguard.conversations.tool_errors import ToolErrors
from llmguard.conversations.totals import ConversationTotals
from llmguard.drift.watch import DriftWatch
from llmguard.exchange import Exchange
from llmguard.feedback.collector import Feedback
from llmguard.findings.schedule import FindingsSchedule
from llmguard.llm.prices import Prices
from llmguard.notify.notifier import Notifier
from llmguard.quality.aggregator import Aggregator
from llmguard.quality.rollup_writer import RollupWriter
from llmguard.review.queue import ReviewQueue
from llmguard.review.service import ReviewService
from llmguard.runtime import Runtime, Stage
from llmguard.sampling.recorder import Recorder
from llmguard.sampling.retention import Retention
from llmguard.sampling.sampler import Sampler
from llmguard.scoring.rejudge import RejudgeScorer
from llmguard.scoring.worker import JudgeWorker
from llmguard.store import Store


class Pipeline:
    """Building one starts nothing. It raises LlmguardError for settings that cannot work."""

    def __init__(self, settings: Settings, *more_stages: Callable[[Runtime], Stage]) -> None:
        self.runtime = runtime = Runtime(settings, Store(settings))
        self.versions = Versions(runtime)
        self.recorder = Recorder(runtime)
        sampler = Sampler(runtime, self.recorder.keep)
        self.linker = Linker(runtime, sampler, lambda exchange_id: self.feedback.recent.find(exchange_id))
        self.batcher = ExchangeBatcher(runtime, self.linker.link)
        self._histories = Histories(settings.conversations.history_mb * 1e6)
        self.checker, self._ingest = self._rules_from(settings)

        traffic = Traffic(runtime)
        self.observer = TrafficObserver(runtime, self._ingest, self.versions, self.checker, traffic)
        self.traces = TraceReceiver(runtime, self.ingest, traffic, self.flush)

        self.tracing = Tracing(runtime)
        self.feedback = Feedback(runtime, self.linker.keep, self.flush, self.linker.conversation_of_session)
        review_queue = ReviewQueue(runtime)
        self.reviews = ReviewService(runtime, review_queue.metrics)
        self.calibration = Calibration(runtime)
        self.retention = Retention(runtime)

        # Hooks are called in this order, and stages close in this order, so each can empty into later ones.
        runtime.stages = [
            self.traces,  # holds received spans until their calls can be ingested
            # Used by `ingest`:
            self.versions,  # shares the prompt templates with other replicas
            self.batcher,  # passes checked exchanges to the linker
            self.linker,  # gives each its conversation and its draw, and passes it to `observe`
            # Every exchange (`observe`):
            traffic,  # counts it for Prometheus
            self.tracing,  # gives it a span
            ToolErrors(runtime),  # counts the errors in its tool results, as a signal for each tool
            Aggregator(runtime),  # sums its scores into time buckets
            sampler,  # passes those that were drawn to the recorder
            self.feedback,  # remembers the others for a while, in case a user rates one
            # The sample (`stored`, and `scored` for each later score):
            self.recorder,  # redacts and stores it
            JudgeWorker(runtime, RejudgeScorer),  # has the judge score it; more scorers go here
            review_queue,  # queues the worst, and a random few, for people to review
            # On a timer:
            ConversationTotals(runtime, self.linker),  # counts the conversations that have gone quiet
            RollupWriter(runtime),  # adds every replica's buckets to the roll-ups
            self.calibration,  # compares the judge's scores with the reviewers'
            DriftWatch(runtime),  # raises alarms from the same buckets, and groups them into incidents
            Notifier(runtime),  # tells people when an incident opens or ends
            FindingsSchedule(runtime),  # searches the store for what fails, in a process of its own
            self.retention,  # deletes old data
            *(make(runtime) for make in more_stages),
        ]

    def ingest(self, exchange: Exchange, size: int = 0) -> None:
        """For every source but the proxy. It always applies the rules and prices now in force."""
        self._ingest(exchange, size)

    async def reload(self, settings: Settings) -> None:
        """Runs on the background loop."""
        self.checker, self._ingest = await asyncio.to_thread(self._rules_from, settings)
        self.runtime.settings = settings
        self.observer.use(self._ingest, self.checker)
        for stage in self.runtime.stages:
            await stage.reload()

    def _rules_from(self, settings: Settings) -> tuple[Checker, Ingest]:
        checker = Checker(settings.checks)
        return checker, Ingest(
            self.versions, Prices(settings), checker, self.batcher, self.runtime.metrics, self._histories
        )

    async def flush(self) -> None:
        """Stores now whatever belongs in the store of all that has been ingested."""
        self.batcher.flush()
        await self.recorder.flush()
