"""The life of an exchange, in one place."""

from llmguard.calibration.worker import Calibration
from llmguard.capture.batcher import ExchangeBatcher
from llmguard.capture.observer import TrafficObserver
from llmguard.capture.tracing import Tracing
from llmguard.capture.traffic import Traffic
from llmguard.capture.versions import Versions
from llmguard.config import Settings
from llmguard.drift.watch import DriftWatch
from llmguard.feedback.collector import Feedback
from llmguard.quality.aggregator import Aggregator
from llmguard.review.queue import ReviewQueue
from llmguard.runtime import Runtime, Stage
from llmguard.sampling.recorder import Recorder
from llmguard.sampling.retention import Retention
from llmguard.sampling.sampler import Sampler
from llmguard.scoring.worker import JudgeWorker
from llmguard.store import Store

STAGES: tuple[type[Stage], ...] = (
    # Every exchange, once the observer has read and checked it:
    Versions,  # names its app and prompt version
    Traffic,  # counts it for Prometheus
    Tracing,  # gives it a span
    Aggregator,  # adds its scores to the roll-ups
    Sampler,  # picks a fraction for the store
    Feedback,  # remembers it for a while, in case its user has something to say
    # The sample:
    Recorder,  # redacts and stores it
    JudgeWorker,  # scores it against the rubrics
    ReviewQueue,  # puts the worst, and a random few, before people
    # In the background:
    Calibration,  # holds the judge against those people
    DriftWatch,  # raises alarms from the roll-ups
    Retention,  # deletes what is old
)


def assemble(settings: Settings, *more_stages: type[Stage]) -> tuple[Runtime, TrafficObserver]:
    runtime = Runtime(settings, Store(settings))
    for kind in (*STAGES, *more_stages):
        runtime.stages.append(kind(runtime))
    ledger = ExchangeBatcher(runtime)
    runtime.settle = ledger.settle
    return runtime, TrafficObserver(runtime, ledger, runtime.stage(Versions).identify)
