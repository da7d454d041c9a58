"""Stages wired by hand, for tests that need only a few of them."""

from llmguard.feedback.collector import Feedback
from llmguard.sampling.recorder import Recorder


def stage_of(runtime, kind):
    return next(stage for stage in runtime.stages if isinstance(stage, kind))


def feedback_and_recorder(runtime):
    recorder = Recorder(runtime)
    return [Feedback(runtime, recorder.keep, recorder.flush), recorder]
