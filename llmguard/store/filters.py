"""The filters that `export` and `replay` share, as conditions on the table of exchanges."""

from msgspec import Struct
from sqlalchemy import JSON, ColumnElement, cast, exists, func, type_coerce

from llmguard import display
from llmguard.store.exchanges import exchanges, scores
from llmguard.tool_results import SIGNAL_PREFIX

ANY_CHECK = "any"


class ExchangeFilter(Struct, frozen=True, kw_only=True):
    """An exchange must meet every field that is set."""

    app: str | None = None
    model: str | None = None  # as the request or the response named it
    tags: tuple[str, ...] = ()
    since: float | None = None
    until: float | None = None
    check: str | None = None  # one that failed, or ANY_CHECK

    def describe(self) -> str:
        parts = [f"{name} {value}" for name, value in (("app", self.app), ("model", self.model)) if value]
        parts += [f"tag {tag}" for tag in self.tags]
        parts += [f"failing {self.check}"] if self.check else []
        moments = {"since": self.since, "until": self.until}
        parts += [f"{name} {display.when(moment)}" for name, moment in moments.items() if moment is not None]
        return ", ".join(parts) or "the whole store"

    def conditions(self, dialect: str) -> list[ColumnElement[bool]]:
        is_sqlite = dialect == "sqlite"
        body = (type_coerce if is_sqlite else cast)(exchanges.c.body, JSON)
        found: list[ColumnElement[bool]] = []
        if self.app:
            found.append(exchanges.c.app == self.app)
        if self.model:
            found.append(
                (exchanges.c.model == self.model) | (body["requested_model"].as_string() == self.model)
            )
        for tag in self.tags:
            items = func.json_each if is_sqlite else func.json_array_elements_text
            found.append(exists().where(items(body["tags"]).table_valued("value").c.value == tag))
        if self.since is not None:
            found.append(exchanges.c.time >= self.since)
        if self.until is not None:
            found.append(exchanges.c.time < self.until)
        if self.check:
            failed = scores.alias()
            of_answer = ~failed.c.name.startswith(SIGNAL_PREFIX)  # a tool's error is not the answer's failure
            named = of_answer if self.check == ANY_CHECK else failed.c.name == self.check
            found.append(
                exists().where(failed.c.exchange_id == exchanges.c.id, failed.c.source == "check", named)
            )
        return found
