"""Writes the tables of docs/settings.md and docs/metrics.md from the code. A test keeps them current."""

from pathlib import Path

from llmguard.config import Settings
from llmguard.config.reference import entries
from llmguard.service.run import Sidecar

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- The table below is written by scripts/references.py. -->\n"


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def settings_table() -> str:
    rows = [
        [
            f"`{entry.section}.{entry.name}`" if entry.section else f"`{entry.name}`",
            "" if entry.default in ("null", "[]", "{}") else "`{}`".format(entry.default.strip('"')),
            entry.description,
        ]
        for entry in entries()
    ]
    return _table(["Setting", "Default", "Meaning"], rows)


def metrics_table() -> str:
    runtime = Sidecar(Settings(), proxy=False).runtime
    rows = []
    # prometheus-client tells the labels of a metric that has no series yet only through its private fields.
    for collector in runtime.metrics.registry._collector_to_names:
        for metric in collector.collect():
            labels = getattr(metric, "_labelnames", None) or getattr(collector, "_labelnames", ())
            name = metric.name + ("_total" if metric.type == "counter" else "")
            if not name.startswith("llmguard_process_"):
                rows.append([f"`{name}`", metric.type, ", ".join(labels), metric.documentation])
    return _table(["Metric", "Type", "Labels", "Meaning"], sorted(rows))


def pages() -> dict[Path, str]:
    tables = {DOCS / "settings.md": settings_table(), DOCS / "metrics.md": metrics_table()}
    return {path: f"{path.read_text().partition(MARK)[0]}{MARK}\n{table}" for path, table in tables.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
