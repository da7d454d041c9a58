"""Names the app and the prompt version of each request that does not name them itself."""

import secrets
import threading

import msgspec

from llmguard.capture.prompts import Library, Template
from llmguard.exchange import Exchange
from llmguard.runtime import Runtime, Stage
from llmguard.store import state, versions
from llmguard.telemetry.labels import OTHER

REVISION = "prompt_templates"
SYNC_SECONDS = 1

_decode = msgspec.json.Decoder(Template).decode


class Versions(Stage):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.tried_store = threading.Event()  # traffic that waits for this gets the names of earlier runs
        self._library = Library()
        self._revision: str | None = None

    def identify(self, exchange: Exchange) -> None:
        exchange.environment = exchange.environment or self.runtime.settings.environment
        if exchange.app and exchange.prompt:
            return
        text = exchange.system_prompt
        if not text or text.isspace():
            app, prompt = "default", "none"
        elif template := self._library.find(text):
            app, prompt = template.app, template.name
            exchange.has_passages = template.has_passages
        else:
            app = prompt = OTHER
        exchange.app, exchange.prompt = exchange.app or app, exchange.prompt or prompt

    async def run(self) -> None:
        await self.runtime.every(SYNC_SECONDS, "versions", self.sync)

    async def close(self) -> None:
        if self._library.unsaved:
            await self.sync()

    async def sync(self) -> None:
        """Shares templates with the other replicas, and with the next start."""
        try:
            revision = await self.runtime.store.poll(state.get, REVISION)
            if self._library.unsaved or revision != self._revision:
                await self._merge_with_store()
        except BaseException:
            self._library.unsaved = True
            raise
        finally:
            self.tried_store.set()

    async def _merge_with_store(self) -> None:
        async with self.runtime.store.write() as connection:
            revision = await state.lock(connection, REVISION)
            stored = [_decode(body) for body in await versions.load_templates(connection)]
            before = {template.name: msgspec.structs.replace(template) for template in stored}
            merged = {template.name: template for template in self._library.merge(stored)}
            if merged != before:
                changed = [template for name, template in merged.items() if template != before.get(name)]
                bodies = {template.name: msgspec.json.encode(template).decode() for template in changed}
                await versions.save_templates(connection, bodies, kept=merged)
                revision = secrets.token_hex(8)
                await state.put(connection, REVISION, revision)
        self._revision = revision
