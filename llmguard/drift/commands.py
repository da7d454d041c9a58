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
from llmguard.store import Store, alarms, incidents
from llmguard.text import printable

RECENT = 50  # incidents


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


async def show_incidents(store: Store, every: bool, as_json: bool) -> None:
    async with store.read() as connection:
        up = await incidents.active(connection)
        past = [one for one in await incidents.recent(connection, None if every else RECENT) if one.ended]
        active = await alarms.active(connection)
        examples = {alarm.id: await alarms.worst_examples(connection, alarm) for alarm in active}
    if as_json:
        ended = [alarm for incident in up + past for alarm in incident.alarms if alarm.ended]
        listed = [
            wording.as_json(alarm) | {"examples": examples.get(alarm.id, [])} for alarm in active + ended
        ]
        _print_json({"alarms": listed, "incidents": [wording.incident_json(one) for one in up + past]})
        return
    if not up:
        print("No alarm is up.")
    for incident in up + past:
        print(f"Incident {incident.id}: {printable(wording.headline(incident))}")
        for alarm in incident.alarms:
            state = "mix" if alarm.kind == "mix" else "ended" if alarm.ended else "UP"
            print(f"{alarm.id}  {state:5}  {printable(wording.summary(alarm))}")
            print(f"{'':17}{wording.timeline(alarm)}")
            if worst := examples.get(alarm.id):
                print(f"{'':17}worst examples: {printable(' '.join(worst))}")
        print()


async def accept_incidents(store: Store, ids: Sequence[str], every: bool) -> None:
    """`ids` may name incidents and single alarms."""
    async with store.write() as connection:
        up = {incident.id: incident for incident in await incidents.active(connection)}
        known = up.keys() | {alarm.id for alarm in await alarms.active(connection)}
        if unknown := [any_id for any_id in ids if any_id not in known]:
            raise LlmguardError(
                f"no alarm or incident {unknown[0]!r} is up; `llmguard drift list` shows those that are"
            )
        if len(up) > 1 and not (ids or every):
            choices = "".join(f"\n  {one.id}  {printable(wording.headline(one))}" for one in up.values())
            raise LlmguardError(
                f"{len(up)} incidents are open; name those to accept, or pass --all:{choices}"
            )
        accepted = []
        for any_id in up if every or not ids else ids:
            accepted += await incidents.accept(connection, any_id)
    for alarm in accepted:
        print(
            f"Accepted {printable(wording.summary(alarm))}. "
            f"The next {LEARNING_SCORES} scores start its new baseline."
        )
    if not up:
        print("No alarm is up.")
