"""A run and its file."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Struct, field

from llmguard.errors import LlmguardError
from llmguard.evals.files import read_bytes, write_atomically
from llmguard.evals.scoring_config import ScoringConfig
from llmguard.exchange import Exchange
from llmguard.judge.reliability import CriterionResult, Trials
from llmguard.llm.spend import Spend
from llmguard.text import digest

FORMAT = 1

Kind = Literal["criterion", "rate", "check", "retrieval", "seconds", "dollars"]


class DatasetInfo(Struct):
    name: str
    version: str
    cases: int


class Failure(Struct, omit_defaults=True, gc=False):
    name: str
    reason: str
    quotes: tuple[str, ...] = ()  # the judge's, from the answer


class CaseResult(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One observation, however often the case was repeated. Its texts are excerpts, for reports."""

    id: str
    category: str = ""
    difficulty: str = ""
    promoted: bool = False
    weight: Annotated[float, msgspec.Meta(ge=0)] = (
        1.0  # how many requests it stands for; 0 if it was not drawn at random
    )
    conversation: str = ""  # cases that share one are related, and count as one observation
    question: str = ""
    asked: str = ""  # the question without its retrieved context, if it has any
    answer: str = ""
    # Means over the repeats, criteria on their own scale. `pass_rate` is the share of repeats that passed.
    values: dict[str, float] = field(default_factory=dict)
    latencies: dict[str, list[float]] = field(default_factory=dict)  # of every repeat, for percentiles
    failures: tuple[Failure, ...] = ()
    always_fails: bool = False  # in one way, on at least two tries
    evidence: str = ""  # a digest of the context and the retrieved ids
    unscored: str = ""  # why a score is missing
    error: str = ""  # why the case could not be run


class Attempt(Struct, omit_defaults=True, gc=False):
    """One try at a case, in full. With no answer to give, the exchange has no choices."""

    exchange: Exchange
    retrieved: tuple[str, ...] | None = None
    retrieval_latency: float | None = None
    judge_cost: float | None = None


class Metric(Struct, omit_defaults=True):
    kind: Kind
    n: int
    mean: float
    low: float | None  # the 95% interval
    high: float | None
    scale: tuple[int, int] | None = None
    percentiles: dict[str, tuple[float, float | None, float | None]] | None = None  # value, low, high
    total: float | None = None  # of a cost


class GateResult(Struct):
    metric: str
    bound: Literal["floor", "ceiling"]
    limit: float
    value: float | None
    passed: bool | None


class JudgeTest(Struct):
    """What planted faults showed of the run's judge."""

    key: str  # of the judge and its rubrics
    criteria: dict[str, CriterionResult]
    trials: list[Trials]


class Summary(Struct, kw_only=True):
    llmguard_run: int = FORMAT
    verdict: Literal["pass", "inconclusive", "fail", "unmeasured"]
    problems: list[str]  # why it is unmeasured
    notes: list[str]
    time: float
    seconds: float
    dataset: DatasetInfo
    scoring: ScoringConfig = field(name="yardstick")
    target: str | None
    retriever: str | None
    models: list[str]
    prompt: str | None  # a digest of the system prompt
    labels: dict[str, str]
    repeats: int
    spend: Spend
    gates: list[GateResult]
    metrics: dict[str, Metric]
    categories: dict[str, dict[str, Metric]]
    judge_test: JudgeTest | None = None

    @property
    def unreliable_criteria(self) -> dict[str, CriterionResult]:
        """Those that the run scored, and on which its judge missed most planted faults."""
        tested = self.judge_test.criteria if self.judge_test else {}
        return {
            name: result
            for name, result in tested.items()
            if result.reliable is False and name in self.metrics
        }


class Run(Summary, kw_only=True):
    """In the file, each case also has its `attempts`, which stay on disk until they are asked for."""

    cases: list[CaseResult]

    def summary(self) -> dict[str, object]:
        """Everything but the cases, under the file's keys."""
        return {each.encode_name: getattr(self, each.name) for each in msgspec.structs.fields(Summary)}


class RecordedRun(Struct):
    """A run, and a way to get each case's attempts by its id."""

    run: Run
    attempts: Callable[[str], list[Attempt]]
    notes: list[str] = field(default_factory=list)  # for a comparison, on how it differs from its file


class _Stamp(Struct):
    llmguard_run: int


class _Transcript(Struct):
    id: str
    attempts: msgspec.Raw


class _Transcripts(Struct):
    cases: list[_Transcript]


class _Attempts(Struct):
    attempts: list[Attempt]


View = TypeVar("View", Summary, Run, _Transcripts)


def case_record(result: CaseResult, attempts: list[Attempt]) -> bytes:
    return msgspec.json.encode(msgspec.to_builtins(result) | {"attempts": attempts})


def record_key(case_id: str, side: str = "case") -> str:
    """Under which a case's record waits in the journal."""
    return f"{side}-{digest(case_id)[:32]}"


def attempts_in(record: bytes) -> list[Attempt]:
    return msgspec.json.decode(record, type=_Attempts).attempts


def write_run(path: Path, run: Run, records: Iterable[bytes]) -> None:
    """One JSON document with a case a line, so that it is written a case at a time and diffs well."""

    def parts() -> Iterator[bytes]:
        fields = [b'"%b":%b' % (n.encode(), msgspec.json.encode(v)) for n, v in run.summary().items()]
        yield b"{" + b",\n".join(fields) + b',\n"cases":['
        for index, record in enumerate(records):
            yield (b",\n" if index else b"\n") + record
        yield b"\n]}\n"

    write_atomically(path, parts())


def is_run_file(path: Path) -> bool:
    """From its first bytes, since a folder of runs may also hold large data sets."""
    with suppress(OSError), path.open("rb") as file:
        return b'"llmguard_run"' in file.read(64)
    return False


def read_run(path: Path) -> Run:
    return _validated(path, _decode(path, read_bytes(path), Run))


def read_recorded(path: Path) -> RecordedRun:
    """The attempts stay encoded until they are asked for."""
    data = read_bytes(path)
    run = _validated(path, _decode(path, data, Run))
    encoded = {case.id: case.attempts for case in _decode(path, data, _Transcripts).cases}

    def attempts(case_id: str) -> list[Attempt]:
        try:
            return msgspec.json.decode(encoded[case_id], type=list[Attempt])
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise LlmguardError(f"{path} is damaged: a case's `attempts` cannot be read: {error}") from None

    return RecordedRun(run, attempts)


def read_summary(path: Path) -> Summary:
    return _decode(path, read_bytes(path), Summary)


def _validated(path: Path, run: Run) -> Run:
    if len({case.id for case in run.cases}) < len(run.cases):
        raise LlmguardError(f"{path} is damaged: two of its cases have the same id")
    if unknown := {name for case in run.cases for name in case.values} - run.metrics.keys():
        raise LlmguardError(f"{path} is damaged: it does not describe the metric {min(unknown)!r}")
    return run


def _decode(path: Path, data: bytes, view: type[View]) -> View:
    try:
        version = msgspec.json.decode(data, type=_Stamp).llmguard_run
    except msgspec.DecodeError:
        what = "is cut short or damaged" if is_run_file(path) else "is not a run file"
        raise LlmguardError(f"{path} {what}; `llmguard eval FILE --out RUN.json` writes one") from None
    if version > FORMAT:
        raise LlmguardError(
            f"{path} was written by a newer llmguard (run format {version}); upgrade this one"
        )
    try:
        return msgspec.json.decode(data, type=view)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise LlmguardError(f"{path} is damaged, or is not the file that --out wrote: {error}") from None
