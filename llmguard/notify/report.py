"""`llmguard report`: a period's quality against the period before, its incidents, findings and spend."""

import time
from collections import Counter

from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard import display
from llmguard.evals.reports import page
from llmguard.evals.reports.markdown import markdown_table, markdown_text
from llmguard.evals.reports.tables import Row, Table
from llmguard.notify import wording
from llmguard.periods import DAY
from llmguard.quality import comparison
from llmguard.quality.comparison import Change
from llmguard.stats.estimate import Estimate
from llmguard.store import budget, findings, incidents, spending
from llmguard.store.findings import Finding
from llmguard.store.incidents import Incident

MOST_FINDINGS = 10
_MEASURES = {"score": "mean score", "positive": "positive", "failing": "failing"}
_TONES = {"better": "good", "worse": "bad"}


class Report(Struct):
    title: str
    summary: str
    tables: list[Table]  # one without rows has only its footnote, which says why

    def markdown(self) -> str:
        lines = [f"## {self.title}", "", markdown_text(self.summary)]
        for table in self.tables:
            empty = [f"### {table.title}", "", table.footnote]
            lines += ["", *(markdown_table(table) if table.rows else empty)]
        return "\n".join(lines)

    def html(self) -> str:
        return page.render(__package__, "report.html", report=self)


async def read(connection: AsyncConnection, since: float) -> Report:
    now = time.time()
    earlier = max(since - (now - since), 0)
    changes = await comparison.changes(connection, earlier, since)
    of_period = [one for one in await incidents.since(connection, since) if not one.is_note]
    top = await findings.top(connection, limit=MOST_FINDINGS)
    new = await findings.new_in(connection, since, now, limit=None)
    return Report(
        f"llmguard report, {display.when(since)} to {display.when(now)}",
        _summary(changes, of_period, new, now - since),
        [
            _quality(changes),
            _incidents(of_period),
            _findings("Top findings", top, "There are none."),
            _findings("New findings", new[:MOST_FINDINGS], "None appeared or came back in this period."),
            await _spend(connection, earlier, since, now),
        ],
    )


def _summary(changes: list[Change], of_period: list[Incident], new: list[Finding], seconds: float) -> str:
    moved = Counter(change.direction for change in changes)
    before = f"the {display.duration(seconds)} before"
    if any(change.earlier for change in changes):
        quality = f"Against {before}, {display.count(moved['worse'], 'signal')} got worse"
        quality += f" and {moved['better']:,} got better."
    else:
        quality = f"There are no scores from both this period and {before} to compare."
    still_open = sum(incident.ended is None for incident in of_period)
    happened = display.count(len(of_period), "incident") + (
        f" ({still_open:,} still open)" * bool(still_open)
    )
    return f"{quality} The period had {happened} and {display.count(len(new), 'new finding')}."


def _level(change: Change, level: Estimate | None) -> str:
    if level is None:
        return display.UNKNOWN
    figures = (level.mean, level.low, level.high)
    mean, low, high = (
        display.number(x, 2) if change.measure == "score" else display.percent(x, 1) for x in figures
    )
    return f"{mean} ({low} to {high})"


def _quality(changes: list[Change]) -> Table:
    versions = Counter((change.app, change.name, change.measure) for change in changes)
    rows, clean = [], 0
    for change in sorted(changes, key=lambda change: (change.direction != "worse", change.direction is None)):
        if (
            change.measure == "failing"
            and not change.level.mean
            and not (change.earlier and change.earlier.mean)
        ):
            clean += 1
            continue
        name = f"{change.name}, {_MEASURES[change.measure]}"
        if versions[change.app, change.name, change.measure] > 1:
            name += f" (version {change.version})"
        if change.unreliable:
            name += f" (unreliable: {change.unreliable})"
        levels = _level(change, change.level), _level(change, change.earlier)
        verdict = change.direction or ("no clear change" if change.earlier else "new")
        rows.append(
            Row([change.app, name, *levels, f"{change.level.count:,}", verdict], _TONES.get(verdict, ""))
        )
    notes = ["Ranges are 95% intervals, and a change is clear when they do not overlap."] * bool(rows)
    notes += [f"{display.count(clean, 'signal')} had no failures."] * bool(clean)
    columns = ["App", "Signal", "This period", "The period before", "Scores", "Change"]
    return Table("quality", "Quality", columns, rows, range(2, 5), " ".join(notes) or "Nothing was scored.")


def _incidents(of_period: list[Incident]) -> Table:
    rows = []
    for incident in of_period:
        lasted = display.duration((incident.ended or time.time()) - incident.since)
        cells = [incident.id, wording.headline(incident), display.when(incident.since), lasted]
        rows.append(Row([*cells, incident.ending or "open"], "" if incident.ending else "bad"))
    columns = ["Id", "What happened", "Began", "Lasted", "State"]
    return Table("incidents", "Incidents", columns, rows, range(3, 4), "" if rows else "There were none.")


def _findings(title: str, found: list[Finding], otherwise: str) -> Table:
    rows = []
    for finding in found:
        kind = finding.kind + (", came back" if finding.status == "returned" else "")
        if finding.rate is not None:
            kind += f": {display.percent(finding.rate)} fail, against {display.percent(finding.other_rate)}"
        counts = map(display.number, (finding.answers, finding.this_week, finding.last_week))
        rows.append(Row([finding.app, finding.title, kind, *counts]))
    columns = ["App", "Finding", "Kind", "Answers", "This week", "Last week"]
    return Table("findings", title, columns, rows, range(3, 6), "" if rows else otherwise)


async def _spend(connection: AsyncConnection, earlier: float, since: float, now: float) -> Table:
    tomorrow, days = budget.day_of(now) + 1, max(round((now - since) / DAY), 1)
    judge = [
        await spending.of_judge(connection, range(end - days, end)) for end in (tomorrow, tomorrow - days)
    ]
    apps = [await spending.of_apps(connection, *period) for period in ((since, now), (earlier, since))]
    rows = [Row(["The judge", *map(_cost, judge)])]
    rows += [Row([f"The app {app}", *(_cost(costs.get(app)) for costs in apps)]) for app in sorted(apps[0])]
    note = "The judge's spend covers whole UTC days. An app's is estimated from its stored sample."
    return Table("spend", "Spend", ["Spent by", "This period", "The period before"], rows, range(1, 3), note)


def _cost(cost: spending.Cost | None) -> str:
    if cost is None or not cost.calls:
        return display.UNKNOWN
    calls = display.count(round(cost.calls), "call")
    if cost.unpriced >= cost.calls:
        return f"{calls} of unknown cost"
    unknown = f", {cost.unpriced:,.0f} of them of unknown cost" if cost.unpriced else ""
    return f"{display.dollars(cost.dollars)} in {calls}{unknown}"
