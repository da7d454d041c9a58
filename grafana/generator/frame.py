"""What the dashboards share: variables, annotations, links and the grid."""

from collections.abc import Mapping, Sequence
from itertools import count

from grafana_foundation_sdk.builders import dashboard as builders
from grafana_foundation_sdk.models import dashboard as model

from grafana.generator.panels import DATA_SOURCE, Panel
from grafana.generator.queries import APP, alarms, first_seen, series

GRID_WIDTH = 24
TAG = "llmguard"


class PrometheusAnnotation(model.AnnotationQuery):
    """With the options of the Prometheus data source, which the SDK's model lacks."""

    def __init__(self, name: str, colour: str, query: str, **options: object) -> None:
        super().__init__(name, DATA_SOURCE, icon_color=colour, expr=query)
        self._options = options

    def to_json(self) -> dict[str, object]:
        return super().to_json() | self._options


ANNOTATIONS: list[model.AnnotationQuery] = [
    PrometheusAnnotation(
        "New versions",
        "blue",
        first_seen(),
        useValueForTime=True,
        titleFormat="New {{kind}} in {{app}}",
        textFormat="{{version}}",
    ),
    PrometheusAnnotation(
        "Drift alarms",
        "red",
        alarms(by="app, model, prompt") + " == 1",
        titleFormat="Quality fell in {{app}}",
        tagKeys="model,prompt",
    ),
]


def _choice(label: str, among: str) -> builders.QueryVariable:
    return (
        builders.QueryVariable(label)
        .id(label)  # the SDK would give every variable the same
        .label(label.capitalize())
        .datasource(DATA_SOURCE)
        .query(f"label_values({among}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")  # also matches a series without the label
        .current(model.VariableOption(selected=True, text="All", value="$__all"))
    )


def assemble(
    name: str, title: str, description: str, sections: Mapping[str, Sequence[Sequence[Panel]]]
) -> model.Dashboard:
    """Each section is a heading over lines of panels, which share their line's width equally."""
    others = builders.DashboardLink("llmguard").type(model.DashboardLinkType.DASHBOARDS).tags([TAG])
    source = (
        builders.DatasourceVariable("datasource").id("datasource").label("Data source").type("prometheus")
    )
    board = (
        builders.Dashboard(f"llmguard: {title}")
        .uid(f"llmguard-{name}")
        .description(description)
        .tags([TAG])
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.include_vars(True).keep_time(True))
        .with_variable(source)
        .with_variable(_choice("namespace", "llmguard_judge_configured"))
        .with_variable(_choice("app", series("requests_total")))
        .with_variable(_choice("model", series("requests_total", APP)))
    )
    ids = count(1)
    for heading, lines in sections.items():
        board.with_row(builders.Row(heading).id(next(ids)))
        for line in lines:
            for panel in line:
                board.with_panel(panel.id(next(ids)).span(GRID_WIDTH // len(line)))
    built = board.build()
    built.annotations = model.AnnotationContainer(ANNOTATIONS)
    return built
