"""Charts as SVG, drawn to be read at 440 px wide."""

import io
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from noisekit.analysis import saturation
from noisekit.analysis.curve import Point, by_level
from noisekit.analysis.regression import Fit, Line, strictest
from noisekit.analysis.saturation import Saturation
from noisekit.data.polygons import Floats

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#7f3c8d")  # colour-blind safe
GREY = "#666666"
MARKERS = "osD^vP<X"
WIDTH = 4.7  # inches
LEGEND_ROW_HEIGHT = 0.2
LEGEND_WIDTH = 58  # characters
LEGEND_KEY_WIDTH = 5  # of those, for an entry's mark and the space around it
MAX_LEGEND = 24  # entries
MAX_LEVEL_TICKS = 11
MAX_MARKED_POINTS = 12  # a longer training curve is only a line
KEPT_ENDING = 8  # characters of a name that is shortened
HOLLOW: Any = {"markersize": 7, "markerfacecolor": "none", "linestyle": ""}
STYLE: Any = {
    "svg.fonttype": "none",  # names stay text, in any script
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 9,
}


@dataclass
class Chart:
    name: str  # of its file
    title: str
    svg: str = ""
    legend: list[tuple[Any, str]] = field(default_factory=list)


def short(name: str, limit: int = 24) -> str:
    text = "".join(character if character.isprintable() else " " for character in name)
    if len(text) <= limit:
        return text
    ending = f"…{text[-KEPT_ENDING:]}"
    return text[: limit - len(ending)] + ending


@contextmanager
def _drawing(chart: Chart, x_label: str, y_label: str, height: float = 3.2) -> Iterator[Axes]:
    """Axes to draw on. Afterwards `chart.svg` holds the drawing, with `chart.legend` under it."""
    with matplotlib.rc_context(STYLE | {"svg.hashsalt": chart.name}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        figure = Figure((WIDTH, height), layout="constrained")
        axes = figure.add_subplot(title=chart.title, xlabel=x_label, ylabel=y_label)
        yield axes
        if chart.legend:
            _add_legend(figure, chart.legend, height)
        chart.svg = _to_svg(figure)


def _add_legend(figure: Figure, legend: Sequence[tuple[Any, str]], height: float) -> None:
    """The figure grows from `height` to make room."""
    handles, labels = zip(*legend, strict=True)
    column_width = max(map(len, labels)) + LEGEND_KEY_WIDTH
    columns = min(len(labels), LEGEND_WIDTH // column_width)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, columnspacing=1.2)
    rows = math.ceil(len(labels) / columns)
    figure.set_figheight(height + LEGEND_ROW_HEIGHT * rows)


def _to_svg(figure: Figure) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
    document = buffer.getvalue()
    svg = document[document.index("<svg") :]
    # Several charts share a page, so the groups' numbered ids, which nothing refers to, must go.
    return re.sub(r'<g id="[^"]*"', "<g", svg)


def against_level(
    chart: Chart,
    series: Mapping[str, Sequence[Point]],
    axis: str,
    *,
    lines_from: Mapping[str, float] | None = None,
    forecasts: Mapping[str, Sequence[Point]] | None = None,
    saturating: Mapping[str, Saturation] | None = None,
    smooth_from: float = 0,
) -> Chart:
    """Each run as a point. With `lines_from`, each series' fit and 95% band from that level on; else joined means.

    A forecast is a hollow mark at the seeds' mean. An empty series keeps its colour, so that a name has the same
    one in every chart.
    """
    forecasts = forecasts or {}
    saturating = saturating or {}
    keys = {}  # the legend's entries for kinds of mark, which follow those of the series
    with _drawing(chart, axis, "AP on clean test labels") as axes:
        for (name, points), colour, marker in zip(series.items(), COLOURS, MARKERS, strict=False):
            if not points:
                continue
            levels, values = np.array([(point.level, point.value) for point in points]).T
            (dots,) = axes.plot(levels, values, marker, color=colour, markersize=4.5, alpha=0.85, clip_on=False)
            if len(series) > 1 or lines_from is None:
                chart.legend.append((dots, short(name)))

            forecast = forecasts.get(name, ())
            if forecast:
                axes.plot(*_means(forecast), color=colour, clip_on=False, marker=marker, **HOLLOW)
                keys["forecast"] = Line2D([], [], color=GREY, marker="o", **HOLLOW)

            if forecast and set(levels).isdisjoint(point.level for point in forecast):
                axes.plot(*_means([*points, *forecast]), color=colour, linewidth=1.1, linestyle="--")
            elif lines_from is None:
                axes.plot(*_means(points), color=colour, linewidth=1.3)
            elif line := strictest(points):
                _draw_fit(axes, line, levels, lines_from[name], colour)

            if fit := saturating.get(name):
                along = np.linspace(smooth_from, levels.max(), 60)
                axes.plot(along, saturation.along(fit, along), color=colour, linewidth=1.5, linestyle=":")
                keys["saturating fit"] = Line2D([], [], color=GREY, linestyle=":")

        chart.legend += [(handle, label) for label, handle in keys.items()]
        _scale_axes(axes, [point for points in (*series.values(), *forecasts.values()) for point in points])
    return chart


def _draw_fit(axes: Axes, line: Line, levels: Floats, from_level: float, colour: str) -> None:
    """The line and its 95% band, from `from_level` on. A curve that bends gets its means, with a bar for each."""
    if from_level >= levels.max():
        return
    curve = line.curve
    if curve.is_even:
        along = np.linspace(max(from_level, levels.min()), levels.max(), 30)
        fitted, low, high = line.at(along)
        axes.plot(along, fitted, color=colour, linewidth=1.5)
        axes.fill_between(along, low, high, color=colour, alpha=0.15, linewidth=0)
        return
    means, low, high = curve.estimate(np.eye(len(curve.levels)))
    joined = curve.levels >= from_level
    axes.plot(curve.levels[joined], means[joined], color=colour, linewidth=1.5)
    axes.vlines(curve.levels, low, high, color=colour, alpha=0.2, linewidth=7)


def _scale_axes(axes: Axes, points: Sequence[Point]) -> None:
    """AP from 0, and a tick at each level if they all have room."""
    highest = max(point.value for point in points)
    axes.set_ylim(0, min(1, 1.2 * highest + 0.01))
    levels = sorted({point.level for point in points})
    smallest_gap = min(np.diff(levels), default=1)
    if len(levels) <= MAX_LEVEL_TICKS and smallest_gap >= levels[-1] / (MAX_LEVEL_TICKS + 1):
        axes.set_xticks(levels, [f"{level:g}" for level in levels])


def _means(points: Sequence[Point]) -> tuple[list[float], list[float]]:
    means = by_level(points)
    return list(means), list(means.values())


def slopes(chart: Chart, fits: Sequence[Fit], unit: str) -> Chart:
    """Each class's slope and interval, with the steepest loss on top."""
    fits = sorted(fits, key=lambda fit: -fit.slope)
    with _drawing(chart, f"Change in AP per {unit}", "", 1.1 + 0.22 * len(fits)) as axes:
        for row, fit in enumerate(fits):
            interval = np.array([fit.slope_low, fit.slope_high], float)
            axes.plot(interval, [row, row], color=COLOURS[0], alpha=0.5, linewidth=2)
        axes.plot([fit.slope for fit in fits], range(len(fits)), "o", color=COLOURS[0], markersize=4.5)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set_yticks(range(len(fits)), [short(fit.class_name or "") for fit in fits])
        axes.set_ylim(-0.6, len(fits) - 0.4)
        axes.xaxis.set_major_locator(MaxNLocator(4))
    return chart


def training(
    chart: Chart,
    curves: Mapping[str, Sequence[tuple[float, float]]],
    x_label: str,
    y_label: str,
    scored_at: float | None = None,
) -> Chart:
    """Curves in their order, from dark to light."""
    with _drawing(chart, x_label, y_label) as axes:
        colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.85, len(curves)))
        for (name, curve), colour in zip(curves.items(), colours, strict=True):
            x, y = np.array(curve).T
            marker = "." if len(curve) <= MAX_MARKED_POINTS else ""
            (line,) = axes.plot(x, y, color=colour, linewidth=1.3, marker=marker)
            if len(chart.legend) < MAX_LEGEND:
                chart.legend.append((line, name))
        if scored_at:
            rule = axes.axvline(scored_at, color=GREY, linewidth=0.8, linestyle="--")
            chart.legend.append((rule, "scored"))
        # The first steps' losses would flatten the rest.
        highest_settled = max(value for curve in curves.values() for _, value in curve[len(curve) // 8 :])
        axes.set_ylim(0, 1.3 * highest_settled or 1)
        axes.set_xlim(left=0)
    return chart
