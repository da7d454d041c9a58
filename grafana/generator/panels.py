"""The kinds of panel. Each has a description and a unit."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import NamedTuple, TypeVar

from grafana_foundation_sdk.builders import common, prometheus, stat, table, timeseries
from grafana_foundation_sdk.builders.dashboard import FieldColor, ThresholdsConfig
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATA_SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
# Few points make each one a long window, which a share of sparse events needs.
SPARSE = 48

Panel = stat.Panel | table.Panel | timeseries.Panel
PanelT = TypeVar("PanelT", stat.Panel, table.Panel, timeseries.Panel)


class Column(NamedTuple):
    title: str
    unit: str
    query: str
    words: Mapping[int, tuple[str, str]] | None = None  # a value's text and colour


def _described(
    panel: PanelT, title: str, description: str, queries: Sequence[prometheus.Dataquery]
) -> PanelT:
    for letter, query in zip(ascii_uppercase, queries, strict=False):
        panel.with_target(query.ref_id(letter).datasource(DATA_SOURCE))
    return panel.title(title).description(description).datasource(DATA_SOURCE)


def _colours(steps: Mapping[float | None, str]) -> ThresholdsConfig:
    thresholds = [model.Threshold(value, colour) for value, colour in steps.items()]
    return ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(thresholds)


def number(
    title: str,
    description: str,
    unit: str,
    query: str,
    *,
    legend: str = "",
    colours: Mapping[float | None, str] | None = None,
    empty: str = "No data",
) -> stat.Panel:
    """`colours` maps the value from which each holds, the first being None."""
    target = prometheus.Dataquery().expr(query).instant().legend_format(legend or title)
    return (
        _described(stat.Panel(), title, description, [target])
        .height(4)
        .unit(unit)
        .no_value(empty)
        .graph_mode(styles.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_scheme(FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
        .thresholds(_colours(colours or {None: "text"}))
    )


def graph(
    title: str, description: str, unit: str, lines: Mapping[str, str], *, points: int = 200
) -> timeseries.Panel:
    """`lines` maps each legend to its query."""
    targets = [prometheus.Dataquery().expr(q).range().legend_format(legend) for legend, q in lines.items()]
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(styles.LegendDisplayMode.LIST)
        .placement(styles.LegendPlacement.BOTTOM)
    )
    tooltip = (
        common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI).sort(styles.SortOrder.DESCENDING)
    )
    return (
        _described(timeseries.Panel(), title, description, targets)
        .height(8)
        .unit(unit)
        .axis_soft_min(0)
        .max_data_points(points)
        .color_scheme(FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .legend(legend)
        .tooltip(tooltip)
    )


def stacked(title: str, description: str, unit: str, lines: Mapping[str, str]) -> timeseries.Panel:
    stacking = common.StackingConfig().mode(styles.StackingMode.NORMAL)
    return graph(title, description, unit, lines).stacking(stacking).fill_opacity(30)


def listing(
    title: str, description: str, labels: str, columns: Sequence[Column], *, empty: str = "-"
) -> table.Panel:
    """A row for each set of `labels`, which every column's query must give. Sorted by the first column."""
    targets = [prometheus.Dataquery().expr(c.query).instant().format(PromQueryFormat.TABLE) for c in columns]
    # Grafana adds the query's letter to a value's name only if there are several.
    fields = [f"Value #{x}" for x in ascii_uppercase[: len(columns)]] if len(columns) > 1 else ["Value"]
    order = {name: place for place, name in enumerate([*labels.split(", "), *fields])}
    layout = {"excludeByName": {"Time": True}, "indexByName": order}
    panel = (
        _described(table.Panel(), title, description, targets)
        .height(8)
        .no_value(empty)
        .with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(model.DataTransformerConfig("organize", options=layout))
        .sort_by([common.TableSortByFieldState().display_name(columns[0].title).desc(True)])
    )
    for field, column in zip(fields, columns, strict=True):
        settings: dict[str, object] = {"displayName": column.title, "unit": column.unit}
        if column.words:
            words = {str(value): model.ValueMappingResult(*shown) for value, shown in column.words.items()}
            settings["mappings"] = [model.ValueMap(words)]
            settings["custom.cellOptions"] = {"type": "color-text"}
            settings["color"] = model.FieldColor(model.FieldColorModeId.FIXED, "text")
        panel.override_by_name(field, [model.DynamicConfigValue(*each) for each in settings.items()])
    return panel
