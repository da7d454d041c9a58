"""A data set, read once and found fit to run before anything is spent."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryFile

import msgspec

from llmguard.datasets import Case, RowError, read_cases
from llmguard.datasets.identity import content_version
from llmguard.datasets.weaknesses import warnings
from llmguard.errors import LlmguardError
from llmguard.evals.judging import split_criteria
from llmguard.evals.run import Dataset
from llmguard.evals.subject import Subject
from llmguard.judge import Judge
from llmguard.text import digest

SHOWN_ERRORS = 10

_NOTES = {
    "unanswered": "Cases with no answer, which count for retrieval only",
    "unlabelled": "Cases with no relevant ids, which are left out of the retrieval metrics",
    "contextless": "Cases with nothing to put in the prompt's {context}",
    "unjudged": "Cases whose own criteria were not scored, as there is no judge",
    "unseen": "Cases replayed without an image, a file or other input that was not kept",
}


class Caseload:
    """The cases wait in a temporary file, so that memory holds only those in progress."""

    def __init__(self, subject: Subject, judge: Judge | None, model: str | None) -> None:
        self._subject, self._judge, self._model = subject, judge, model
        self._spool = TemporaryFile()  # noqa: SIM115
        self.counts = Counter[str]()
        self.criteria: set[str] = set()  # rubrics that cases name
        self._prompts: set[str] = set()

    def close(self) -> None:
        self._spool.close()

    def read(self, path: Path, mapping: Mapping[str, str] | None) -> Dataset:
        bad: list[str] = []
        blank: list[str] = []
        for case in read_cases(path, mapping):
            self.counts["cases"] += 1
            if isinstance(case, RowError):
                bad.append(str(case))
            elif fault := self._fault(case):
                bad.append(f"{path}, line {case.line}: {fault}")
            else:
                self._count(case)
                if not (case.messages or case.variables or case.answer or case.tool_calls):
                    blank.append(f"{path}, line {case.line}: there is neither a `question` nor an `answer`")
                self._spool.write(msgspec.json.encode(case) + b"\n")
        # In a file of answers alone, a blank is an empty answer. Among questions it is a note or a unit.
        bad += blank if self.counts["asked"] else []
        if bad:
            count = f"{len(bad):,} of {self.counts['cases']:,} rows cannot be run, so nothing was:"
            raise LlmguardError("\n  ".join([count, *bad[:SHOWN_ERRORS]]))
        if not self.counts["cases"]:
            raise LlmguardError(f"{path} holds no cases")
        if not (self.answers or self.retrieves):
            raise LlmguardError(
                f"there is nothing to measure in {path}: it needs an `answer` or a --target for each case, "
                "or `relevant_doc_ids` with `retrieved_doc_ids` or a --retriever"
            )
        return Dataset(path.name, content_version(self), self.counts["cases"])

    @property
    def answers(self) -> bool:
        return self.counts["unanswered"] < self.counts["cases"]

    @property
    def retrieves(self) -> bool:
        """Whether retrieval may be measured. A Python target can return ids of its own."""
        source = self.counts["retrieved"] or self._subject.retriever or self._subject.function
        return bool(source) and self.counts["unlabelled"] < self.counts["cases"]

    @property
    def prompt(self) -> str | None:
        """The version of the system prompt under test, or else of the cases' own."""
        text = self._subject.template.text
        return digest(text or sorted(self._prompts))[:12] if text or self._prompts else None

    def __iter__(self) -> Iterator[Case]:
        self._spool.seek(0)
        for case in map(msgspec.json.Decoder(Case).decode, self._spool):
            if case.retrieved_doc_ids is None and self.counts["retrieved"]:
                case.retrieved_doc_ids = ()  # an empty cell among full ones: nothing was found
            yield case

    def notes(self) -> list[str]:
        total = self.counts["cases"]
        expected = {name for name in ("unanswered", "unlabelled") if self.counts[name] == total}
        expected |= set() if self.retrieves else {"unlabelled"}
        counted = [name for name in _NOTES if self.counts[name] and name not in expected]
        notes = [f"{_NOTES[name]}: {self.counts[name]:,} of {total:,}." for name in counted]
        return notes + warnings(self, filter(None, [self._subject.template.text]))

    def _fault(self, case: Case) -> str | None:
        subject = self._subject
        retrieval = case.relevant_doc_ids or case.retrieved_doc_ids is not None or subject.retriever
        if not subject.target and not case.to_exchange().choices and not retrieval:
            return "there is no `answer`; add one, or get the answers from a --target"
        askable = case.messages or (case.variables and (subject.template.text or not subject.endpoint))
        if (subject.target or subject.retriever) and not askable:
            return "there is no `question` to ask"
        if subject.endpoint and not (self._model or case.model or subject.endpoint.names_model):
            return "the case names no model; give one with --model"
        if not subject.template.rescue_context(case) and not subject.retriever:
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
        subject, exchange = self._subject, case.to_exchange()
        facts = {
            "unanswered": not (subject.target or exchange.choices),
            "asked": bool(case.messages),
            "unlabelled": not case.relevant_doc_ids,
            "retrieved": case.retrieved_doc_ids is not None,
            "contextless": "context" in subject.template.names and not (case.context or subject.retriever),
            "unjudged": bool(case.criteria) and not self._judge,
            "unseen": bool(case.unseen and subject.target),
        }
        self.counts.update(name for name, true in facts.items() if true)
        if prompt := exchange.system_prompt:
            self._prompts.add(digest(prompt))
