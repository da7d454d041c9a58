"""What the `llmguard drift` commands do and print."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from llmguard import display
from llmguard.config.drift import DriftSettings
from llmguard.drift.backtest import read_history, replay
from llmguard.drift.baseline import LEARNING_SCORES
from llmguard.errors import LlmguardError
from llmguard.notify import wording
from llmguard.store import Store, alarms
from llmguard.text import printable


def _print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode(), flush=True)


def backtest_files(
    files: Sequence[Path],
    settings: DriftSettings,
    mapping: Mapping[str, str],
    scale: tuple[int, int] | None,
    as_json: bool,
) -> bool:
    """Returns whether every file could be read. A bad one does not stop the others."""
    if scale and scale[0] >= scale[1]:
        raise LlmguardError("--scale takes the lowest score and then the highest, as in --scale 1 5")
    all_read = True
    for path in files:
        name = printable(str(path))
        try:
            result = replay(read_history(path, mapping, scale), settings)
        except LlmguardError as error:
            all_read = False
            print(f"llmguard: {error}", file=sys.stderr)
            if as_json:
                _print_json({"file": name, "error": printable(str(error))})
            continue
        if as_json:
            found = [wording.as_json(alarm) for alarm in result.alarms]
            _print_json({"file": name, "scores": result.scores, "alarms": found, "learning": result.learning})
            continue
        raised = sum(alarm.kind == "quality" for alarm in result.alarms)
        print(
            f"{name}: {result.scores:,} scores, {display.count(raised, 'alarm') if raised else 'no alarms'}"
        )
        for alarm in result.alarms:
            print(f"  {printable(wording.summary(alarm))}\n    {wording.timeline(alarm)}")
        if result.learning:
            some = ", ".join(result.learning[:5]) + (", ..." if len(result.learning) > 5 else "")
            print(f"  too few scores to watch (under {LEARNING_SCORES}, less repeats): {printable(some)}")
    return all_read


async def show_alarms(store: Store, as_json: bool) -> None:
    async with store.read() as connection:
        ended = [alarm for alarm in await alarms.recent(connection) if alarm.ended]
        up = await alarms.active(connection)
        examples = {alarm.id: await alarms.worst_examples(connection, alarm) for alarm in up}
    if as_json:
        _print_json(
            {"alarms": [wording.as_json(a) | {"examples": examples.get(a.id, [])} for a in up + ended]}
        )
        return
    if not up:
        print("No alarm is up.")
    for alarm in up + ended:
        state = "mix" if alarm.kind == "mix" else "ended" if alarm.ended else "UP"
        print(f"{alarm.id}  {state:5}  {printable(wording.summary(alarm))}\n{'':17}{wording.timeline(alarm)}")
        if worst := examples.get(alarm.id):
            print(f"{'':17}worst examples: {printable(' '.join(worst))}")


async def accept_alarms(store: Store, ids: Sequence[str], every: bool) -> None:
    async with store.write() as connection:
        up = {alarm.id: alarm for alarm in await alarms.active(connection)}
        if unknown := [alarm_id for alarm_id in ids if alarm_id not in up]:
            raise LlmguardError(f"no alarm {unknown[0]!r} is up; `llmguard drift list` shows those that are")
        if len(up) > 1 and not (ids or every):
            choices = "".join(f"\n  {alarm.id}  {printable(wording.summary(alarm))}" for alarm in up.values())
            raise LlmguardError(f"{len(up)} alarms are up; name those to accept, or pass --all:{choices}")
        accepted = [
            await alarms.accept(connection, alarm_id) for alarm_id in (up if every or not ids else ids)
        ]
    for alarm in filter(None, accepted):
        print(
            f"Accepted {printable(wording.summary(alarm))}. "
            f"The next {LEARNING_SCORES} scores start its new baseline."
        )
    if not up:
        print("No alarm is up.")
