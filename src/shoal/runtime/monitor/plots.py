"""A report's plots, as SVG. Pygal draws them, since it loads and draws in a few milliseconds."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import pygal
from pygal.style import Style

from shoal.runtime.monitor.history import History, PartitionSizes, SuperstepSeries, Timeline
from shoal.runtime.monitor.words import shortened

_COLORS = ("#2a6fb0", "#d9822b", "#3d9970", "#8e5ea2", "#c0392b", "#555555")
_KINDS = {"work": 3, "first": 0, "retry": 1, "backup": 2, "lost": 4, "failed": 5}
_LABELS = {"first": "task"}
_MOST_LINES = 5
# Pygal loops for ever if the labels leave no room for the plot.
_LETTERS = 22


def plots(history: History) -> Iterator[tuple[str, Any]]:
    """Each has a title, and is drawn by its `render`, which needs no lock."""
    phases = sorted(history.phases().items(), key=lambda phase: phase[1])[-8:]
    chart = _chart(
        pygal.HorizontalBar,
        x_title="seconds",
        show_legend=False,
        x_labels=[shortened(phase[0], _LETTERS) for phase in phases],
    )
    yield "Where the time went", chart.add("seconds", [phase[1] for phase in phases])
    usage = history.usage.points
    sizes = {
        name: [(sample[0], sample[at] / 1e6) for sample in usage]
        for at, name in ((1, "memory"), (2, "scratch"))
    }
    yield "This process, in MB", _lines("seconds", sizes)
    cores = [(b[0], (b[3] - a[3]) / (b[0] - a[0])) for a, b in pairwise(usage) if b[0] - a[0] > 0.1]
    yield "Cores that this process kept busy", _lines("seconds", {"cores": [(0, 0), *cores]})
    if history.timeline.spans:
        yield "Workers", _timeline(history.timeline, history.now())
    for run in history.runs:
        yield from _supersteps(run)
    for partitions in history.partition_sizes:
        yield f"Partitions of {partitions.name}", _bars(partitions)
    for search in history.searches:
        lines = {
            name: [(at, figures[name]) for at, figures in search.points] for name in ("incumbent", "bound")
        }
        yield "Incumbent against bound", _lines("seconds", lines)


def _chart(kind: Any, colors: Sequence[str] = _COLORS, stroke: int = 2, **options: Any) -> Any:
    style = Style(
        background="white",
        plot_background="white",
        colors=colors,
        opacity=1,
        stroke_opacity=1,
        stroke_width=stroke,
        guide_stroke_color="#ccc",
        major_guide_stroke_color="#ccc",
        font_family="sans-serif",
        label_font_size=12,
        major_label_font_size=12,
        title_font_size=12,
        legend_font_size=12,
    )
    usual = {"width": 540, "height": 280, "legend_at_bottom": True, "margin_bottom": 35, "max_scale": 6}
    return kind(style=style, js=[], explicit_size=True, value_formatter=_number, **usual | options)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.6g}"


def _lines(across: str, lines: dict[str, list[tuple[float, float]]], *, logarithmic: bool = False) -> Any:
    chart = _chart(pygal.XY, x_title=across, x_value_formatter=_number, legend_at_bottom_columns=3)
    for name, points in lines.items():
        if logarithmic:
            points = [(x, math.log10(y)) for x, y in points if y > 0]
        points = [point for point in points if abs(point[1]) < 1e300]
        chart.add(shortened(name, _LETTERS), points, show_dots=len(points) < 30, dots_size=2)
    if logarithmic:
        chart.y_title = "log scale, without zeros"
        chart.value_formatter = lambda power: f"{float(f'{10**power:.2g}'):,.10g}"
    return chart


def _supersteps(run: SuperstepSeries) -> Iterator[tuple[str, Any]]:
    if not (points := run.supersteps.points):
        return
    counts = {name: [(point["number"], point[name]) for point in points] for name in ("active", "messages")}
    yield (
        f"{run.name}: active vertices and messages",
        _lines("superstep", _with_values(counts), logarithmic=True),
    )
    names = list(points[-1]["aggregates"])[:_MOST_LINES]
    values = _with_values(
        {name: [(point["number"], point["aggregates"][name]) for point in points] for name in names}
    )
    if values:
        is_positive = all(y >= 0 for line in values.values() for _, y in line)
        yield f"{run.name}: convergence, by aggregator", _lines("superstep", values, logarithmic=is_positive)


def _with_values(lines: dict[str, list[tuple[float, float]]]) -> dict[str, list[tuple[float, float]]]:
    return {name: line for name, line in lines.items() if any(y for _, y in line)}


def _bars(partitions: PartitionSizes) -> Any:
    shown, count = len(partitions.sizes), partitions.count_in_all
    title = f"the {shown} largest of {count:,}; the mean is {partitions.mean:,.0f}"
    return _chart(pygal.Bar, x_title=title, y_title=partitions.unit, show_legend=False).add(
        "", partitions.sizes
    )


def _timeline(timeline: Timeline, now: float) -> Any:
    workers = sorted(timeline.spans, key=lambda name: (len(name), name), reverse=True)
    kinds = [kind for kind in _KINDS if any(kind in spans for spans in timeline.spans.values())]
    options = {
        "width": 1100,
        "height": 135 + 24 * len(workers),
        "legend_at_bottom_columns": 6,
        "max_scale": 12,
    }
    chart = _chart(
        pygal.XY,
        [_COLORS[_KINDS[kind]] for kind in kinds],
        x_title="seconds",
        stroke=14,
        show_dots=False,
        **options,
    )
    chart.xrange, chart.range = (0, now), (-0.5, len(workers) - 0.5)
    chart.y_labels = [
        {"label": shortened(name[::-1], _LETTERS)[::-1], "value": row} for row, name in enumerate(workers)
    ]
    chart.x_value_formatter = _number
    chart.config.css = (*chart.config.css, "inline:.legend rect { stroke-opacity: 0 !important }")
    for kind in kinds:
        points = [
            point
            for row, worker in enumerate(workers)
            for start, end in timeline.spans[worker].get(kind, ())
            for point in ((start, row), (max(end, start + now / 1000), row), (None, None))
        ]
        chart.add(_LABELS.get(kind, kind), points, allow_interruptions=True)
    return chart
