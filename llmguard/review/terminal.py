"""Review at a prompt. Each line is one command, so that a pipe can stand in for the keyboard."""

import asyncio
import getpass
import re
import sys
import textwrap
import threading
from collections.abc import AsyncIterator

import msgspec

from llmguard import golden
from llmguard.errors import LlmguardError
from llmguard.exchange import Choice, Message
from llmguard.review.queue import ReviewQueue
from llmguard.review.service import Answer, Assignment, ReviewService
from llmguard.runtime import Runtime
from llmguard.text import printable
from llmguard.users import checked_name

COMMANDS = """\
  SCORE [NOTE]   score it, as in: 2 wrong city
  c ANSWER       set the corrected answer, before you score (\\n starts a new line)
  p [WHY]        promote it to the golden set, before you score; the corrected answer is its reference
  s skip   u undo   q quit"""


def say(text: str) -> None:
    print(printable(text), flush=True)


def _show_part(label: str, text: str, part: Message | Choice) -> None:
    calls = [f"calls {call.name} {msgspec.json.encode(call.arguments).decode()}" for call in part.tool_calls]
    lines = [text, *calls, *(f"({kind}, not stored)" for kind in part.attachments)]
    say(f"{label}:")
    say(textwrap.indent("\n".join(filter(None, lines)) or "(nothing)", "  | ", lambda _line: True))


def show(assignment: Assignment, left: int) -> None:
    exchange = assignment.exchange
    kind = "Random audit" if assignment.kind == "audit" else "Flagged"
    copies = f", one of {assignment.copies:,} like it" if assignment.copies > 1 else ""
    say(f"\n=== {kind}{copies} ({left:,} left) ===")
    say(f"{exchange.id}  app {exchange.app}  model {exchange.model}  prompt {exchange.prompt}")
    for message in exchange.messages:
        _show_part(message.role, "\n".join([*message.documents, message.content]), message)
    for choice in exchange.choices:
        _show_part("answer", choice.visible or choice.refusal, choice)
    for score in exchange.scores:
        sign = f"failed check {score.name}" if score.source == "check" else "the user's feedback"
        sign += " (negative)" if (score.source, score.passed) == ("user", False) else ""
        say(f"{sign}: {' '.join(score.reason.split())}" if score.reason else sign)
    for comment in assignment.complaints.comments:
        if comment.exchange_id != exchange.id:
            say(f"a user's comment on {comment.exchange_id}: {' '.join(comment.text.split())}")
    say(f"\n{assignment.rubric.name}: {assignment.rubric.question}")
    for points, meaning in assignment.rubric.levels.items():
        say(f"  {points}  {meaning}")
    if assignment.labelled:
        say(f"Your score of {assignment.points} stands, as you have seen the judge's. The note can change.")


async def _lines() -> AsyncIterator[str]:
    """Standard input, read by a daemon thread so that Ctrl-C does not wait for a line."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def read() -> None:
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as source:
            loop.call_soon_threadsafe(lines.put_nowait, source.readline())

    while True:
        if sys.stdin.isatty():
            print("> ", end="", flush=True)
        threading.Thread(target=read, daemon=True).start()
        if not (line := await lines.get()):
            return
        yield line.decode("utf-8-sig", "replace").replace("\0", "").strip()


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise LlmguardError("this account has no name; give yours with --reviewer") from None


class TerminalSession:
    def __init__(self, runtime: Runtime, reviewer: str | None) -> None:
        runtime.stages = [ReviewQueue(runtime)]
        self._store = runtime.store
        self._reviews = ReviewService(runtime)
        self._reviewer = checked_name(reviewer or _login())
        self._answers: list[Answer] = []
        self._assignment: Assignment | None = None

    async def run(self) -> None:
        await self._advance()
        if self._assignment is None:
            return
        say(f"\n{COMMANDS}")
        try:
            async for line in _lines():
                command, _, text = line.partition(" ")
                if command.lower() in ("q", "quit"):
                    break
                try:
                    await self._obey(command.lower(), text.strip())
                except LlmguardError as error:
                    # In a pipe, the lines that follow would land on the wrong items.
                    if not sys.stdin.isatty():
                        raise
                    say(str(error))
                if self._assignment is None:
                    break
        finally:
            await self._reviews.leave(self._reviewer)
            progress = await self._reviews.progress(self._reviewer)
            scored = sum(answer.score is not None for answer in self._answers)
            say(f"\nScored {scored:,} as {self._reviewer}; {progress.left:,} left.")

    async def _advance(self) -> None:
        self._assignment = await self._reviews.next(self._reviewer)
        if self._assignment:
            show(self._assignment, (await self._reviews.progress(self._reviewer)).left)
        else:
            say("\nNothing is waiting for your review.")

    async def _obey(self, command: str, text: str) -> None:
        if not command or (assignment := self._assignment) is None:
            return
        if re.fullmatch(r"-?\d{1,3}", command):
            await self._answered(
                await self._reviews.score(assignment.id, int(command), text, assignment.corrected)
            )
        elif command in ("s", "skip"):
            await self._answered(
                await self._reviews.skip(assignment.id, assignment.note, assignment.corrected)
            )
        elif command in ("u", "undo"):
            if not self._answers:
                raise LlmguardError("there is nothing to undo")
            await self._reviews.undo(self._answers.pop().id)
            await self._advance()
        elif command == "c":
            assignment.corrected = text.replace("\\n", "\n")
            say("The corrected answer will be saved with your score.")
        elif command in ("p", "promote"):
            await self._promote(assignment, text)
        else:
            raise LlmguardError(f"{command[:20]!r} is not a command. These are:\n{COMMANDS}")

    async def _answered(self, answer: Answer) -> None:
        self._answers.append(answer)
        say(f"Saved: {answer.score.points:g}." if answer.score else "Skipped.")
        if answer.judge and answer.judge.points is not None:
            reason = " ".join((answer.judge.reason or "").split())
            say(f"The judge gave {answer.judge.points:.3g}" + (f": {reason}" if reason else "."))
        await self._advance()

    async def _promote(self, assignment: Assignment, why: str) -> None:
        try:
            async with self._store.write() as connection:
                promoted = await golden.promote(
                    connection,
                    assignment.exchange,
                    by=self._reviewer,
                    reason=why,
                    reference=assignment.corrected,
                )
        except golden.Duplicate as duplicate:
            say(str(duplicate))
        else:
            say("\n".join([f"Promoted as case {promoted.case.id}.", *promoted.edits]))
