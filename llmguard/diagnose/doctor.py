"""Tries the settings, each upstream, the store, the judge and, if asked, each notification target once."""

import os
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import urlsplit

import httpx2

from llmguard.config import Settings
from llmguard.diagnose.diagnosis import Diagnosis
from llmguard.diagnose.trials import try_judge
from llmguard.errors import LlmguardError
from llmguard.llm.address import openai_root, public_url
from llmguard.notify.message import Message
from llmguard.notify.targets import Target, targets_of
from llmguard.scoring import shared_state
from llmguard.service.pipeline import Pipeline
from llmguard.store import Store, search
from llmguard.tls import trusting


async def examine(settings: Settings, notify: bool = False) -> AsyncIterator[Diagnosis]:
    try:
        trusting(settings.proxy.ca_file)
        runtime = Pipeline(settings).runtime
        targets = targets_of(settings)
    except LlmguardError as error:
        yield Diagnosis("problem", "settings", str(error))
        return
    yield Diagnosis("ok", "settings", "valid")
    for url in settings.routes.values():
        yield await _try_upstream(url, settings)
    if not settings.routes:
        yield Diagnosis("warning", "upstream", "none is named; `llmguard serve` needs --upstream")
    async with runtime.store as store:
        finding, models, running_judge = await _try_store(store)
    yield finding
    if settings.judge.model:
        async for finding in try_judge(settings, models):
            yield finding
    elif settings.judge.url:
        yield Diagnosis(
            "warning", "judge", "off, since it has a URL but no model; name one with --judge-model"
        )
    elif running_judge:
        advice = "to try it, give the doctor the same --judge-model and --judge-url"
        yield Diagnosis("warning", "judge", f"{running_judge} is set up in another process only; {advice}")
    else:
        yield Diagnosis("ok", "judge", "off; turn it on with --judge-model")
    for target in targets:
        yield await _try_target(target, settings, notify)
    if not targets:
        advice = "nobody is told of an incident; list Slack, PagerDuty or others in notify.targets"
        yield Diagnosis("problem" if notify else "ok", "notify", f"off, so {advice}")


async def _try_target(target: Target, settings: Settings, notify: bool) -> Diagnosis:
    if not notify:
        return Diagnosis("ok", "notify", f"{target.name} is set up; --notify sends it a trial message")
    if failure := await target.send(Message.trial(settings)):
        return Diagnosis("problem", "notify", f"{target.name}: {failure.reason}; check its URL")
    return Diagnosis("ok", "notify", f"{target.name} took a trial message")


async def _try_upstream(url: str, settings: Settings) -> Diagnosis:
    """Asks for the list of models, which is free, and without a key, since keys are the clients'."""
    root, name = urlsplit(openai_root(url)), public_url(url)
    trusted = trusting(settings.proxy.ca_file)
    try:
        async with httpx2.AsyncClient(verify=trusted, timeout=settings.proxy.connect_timeout) as client:
            response = await client.get(root._replace(path=f"{root.path}/models").geturl())
    except httpx2.RequestError as error:
        if "certificate" in str(error).lower():
            advice = "its certificate is not trusted; for a private CA, set proxy.ca_file"
        else:
            advice = f"{str(error) or 'no answer in time'}; check that it is running, and --upstream"
        return Diagnosis("problem", "upstream", f"cannot reach {name}: {advice}")
    status = response.status_code
    if response.is_redirect:
        return Diagnosis("problem", "upstream", f"{name} redirects ({status}); give --upstream the final URL")
    if status in (401, 403):
        return Diagnosis("ok", "upstream", f"{name} answers, and wants a key, which your app will send")
    if status >= 400 or "html" in response.headers.get("content-type", ""):
        advice = "it may be down" if status >= 500 else "check that this is the API's own URL"
        return Diagnosis(
            "warning", "upstream", f"{name} answers, but gave no list of models ({status}); {advice}"
        )
    return Diagnosis("ok", "upstream", f"{name} answers")


async def _try_store(store: Store) -> tuple[Diagnosis, list[str], str | None]:
    """Also gives the models whose answers are stored, and the judge that a worker has reported."""
    if store.file and not os.access(store.file, os.F_OK):
        return _room_for(store.file), [], None
    try:
        async with store.write() as connection:
            await shared_state.join(connection)
        async with store.read() as connection:
            models = (await search.choices(connection))["model"]
            report = await shared_state.last_heartbeat(connection)
    except Exception as error:
        cause = getattr(error, "orig", error)
        advice = "check --data-dir or --database"
        return Diagnosis("problem", "store", f"cannot write to {store.name}: {cause}; {advice}"), [], None
    return Diagnosis("ok", "store", f"{store.name} can be written"), models, report.model if report else None


def _room_for(file: Path) -> Diagnosis:
    """Makes no store: an empty one would hide from other commands that this is the wrong folder."""
    nearest = next(folder for folder in file.absolute().parents if os.access(folder, os.F_OK))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return Diagnosis("ok", "store", f"there is none yet; `llmguard serve` will make {file}")
    return Diagnosis("problem", "store", f"cannot make {file} under {nearest}; choose another --data-dir")
