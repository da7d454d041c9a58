"""The cases of a run, read once and validated before anything is spent."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile

import msgspec

from llmguard.datasets import Case, RowError, content_version, dataset_warnings
from llmguard.errors import LlmguardError
from llmguard.evals.judging import split_criteria
from llmguard.evals.run import DatasetInfo
from llmguard.evals.target import Target
from llmguard.judge.judge import Judge
from llmguard.text import digest

SHOWN_ERRORS = 10

_NOTES = {
    "unanswered": "Cases with no answer, which count for retrieval only",
    "unlabelled": "Cases with no relevant ids, which are left out of the retrieval metrics",
    "contextless": "Cases with nothing to put in the prompt's {context}",
    "unjudged": "Cases whose own criteria were not scored, as there is no judge",
    "unseen": "Cases replayed without an image, a file or other input that was not kept",
}


class Dataset:
    """The cases wait in a temporary file, so that memory holds only those in progress."""

    def __init__(self, target: Target, judge: Judge | None) -> None:
        self._target, self._judge = target, judge
        self._file = TemporaryFile()  # noqa: SIM115
        self.counts = Counter[str]()
        self.criteria: set[str] = set()  # rubrics that cases name
        self._prompts: set[str] = set()

    def close(self) -> None:
        self._file.close()

    def load(self, path: Path, cases: Iterable[Case | RowError]) -> DatasetInfo:
        """`path` names where the cases came from. Raises LlmguardError if any of them cannot be run."""
        bad: list[str] = []
        for case in cases:
            self.counts["cases"] += 1
            if isinstance(case, RowError):
                bad.append(str(case))
            elif problem := self._problem(case):
                bad.append(f"{path}, line {case.line}: {problem}")
            else:
                self._count(case)
                self._file.write(msgspec.json.encode(case) + b"\n")
        if bad:
            count = f"{len(bad):,} of {self.counts['cases']:,} rows cannot be run, so nothing was:"
            raise LlmguardError("\n  ".join([count, *bad[:SHOWN_ERRORS]]))
        if not self.counts["cases"]:
            raise LlmguardError(f"{path} holds no cases")
        if not (self.has_answers or self.has_retrieval):
            raise LlmguardError(
                f"there is nothing to measure in {path}: it needs an `answer` or a --target for each case, "
                "or `relevant_doc_ids` with `retrieved_doc_ids` or a --retriever"
            )
        return DatasetInfo(path.name, content_version(self), self.counts["cases"])

    @property
    def has_answers(self) -> bool:
        return self.counts["unanswered"] < self.counts["cases"]

    @property
    def has_retrieval(self) -> bool:
        """Whether retrieval may be measured. A Python target can return ids of its own."""
        source = self.counts["retrieved"] or self._target.retriever or self._target.function
        return bool(source) and self.counts["unlabelled"] < self.counts["cases"]

    @property
    def prompt(self) -> str | None:
        """The version of the system prompt under test, or else of the cases' own."""
        text = self._target.template.text
        return digest(text or sorted(self._prompts))[:12] if text or self._prompts else None

    def __iter__(self) -> Iterator[Case]:
        self._file.seek(0)
        for case in map(msgspec.json.Decoder(Case).decode, self._file):
            if case.retrieved_doc_ids is None and self.counts["retrieved"]:
                case.retrieved_doc_ids = ()  # an empty cell among full ones: nothing was found
            yield case

    def notes(self) -> list[str]:
        total = self.counts["cases"]
        expected = {name for name in ("unanswered", "unlabelled") if self.counts[name] == total}
        expected |= set() if self.has_retrieval else {"unlabelled"}
        counted = [name for name in _NOTES if self.counts[name] and name not in expected]
        notes = [f"{_NOTES[name]}: {self.counts[name]:,} of {total:,}." for name in counted]
        return notes + dataset_warnings(self, filter(None, [self._target.template.text]))

    def _problem(self, case: Case) -> str | None:
        target = self._target
        retrieval = case.relevant_doc_ids or case.retrieved_doc_ids is not None or target.retriever
        if not target.name and not case.to_exchange().choices and not retrieval:
            return "there is no `answer`; add one, or get the answers from a --target"
        askable = case.messages or (case.variables and (target.template.text or not target.client))
        if (target.name or target.retriever) and not askable:
            return "there is no `question` to ask"
        if target.needs_model and not case.model:
            return "the case names no model; give one with --model"
        if target.template.would_drop_context(case) and not target.retriever:
            return (
                "--system-prompt would drop the passages in the case's own system prompt; "
                "move them to `context`, or say what encloses them in judge.context_markers"
            )
        if self._judge:
            try:
                self.criteria.update(r.name for r in self._judge.choose(split_criteria(case, self._judge)[0]))
            except LlmguardError as error:
                return str(error)
        return None

    def _count(self, case: Case) -> None:
        target, exchange = self._target, case.to_exchange()
        facts = {
            "unanswered": not (target.name or exchange.choices),
            "unlabelled": not case.relevant_doc_ids,
            "retrieved": case.retrieved_doc_ids is not None,
            "contextless": "context" in target.template.names
            and not (target.template.context_of(case) or target.retriever),
            "unjudged": bool(case.criteria) and not self._judge,
            "unseen": bool(case.unseen and target.name),
        }
        self.counts.update(name for name, true in facts.items() if true)
        if prompt := exchange.system_prompt:
            self._prompts.add(digest(prompt))
