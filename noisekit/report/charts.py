"""Charts as SVG, drawn to be read at 440 px wide."""

import io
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
from noisekit.analysis.regression import Fit, strictest
from noisekit.analysis.saturation import Saturation

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#7f3c8d")  # colour-blind safe
GREY = "#666666"
MAX_LEGEND = 24
MARKERS = "osD^vP<X"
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
    return text if len(text) <= limit else f"{text[: limit - 9]}…{text[-8:]}"


@contextmanager
def _drawing(chart: Chart, x_label: str, y_label: str, height: float = 3.2) -> Iterator[Axes]:
    with matplotlib.rc_context(STYLE | {"svg.hashsalt": chart.name}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        figure = Figure((4.7, height), layout="constrained")
        axes = figure.add_subplot(title=chart.title, xlabel=x_label, ylabel=y_label)
        yield axes
        if chart.legend:
            handles, labels = zip(*chart.legend, strict=True)
            columns = min(len(labels), 58 // (max(map(len, labels)) + 5))
            figure.legend(handles, labels, loc="outside lower center", ncols=columns, columnspacing=1.2)
            figure.set_figheight(height + 0.2 * -(-len(labels) // columns))
        buffer = io.StringIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
    # Several charts share a page, so the groups' numbered ids, which nothing refers to, must go.
    chart.svg = re.sub(r'<g id="[^"]*"', "<g", buffer.getvalue()[buffer.getvalue().index("<svg") :])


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
    forecasts, saturating, keys = forecasts or {}, saturating or {}, {}
    with _drawing(chart, axis, "AP on clean test labels") as axes:
        for (name, points), colour, marker in zip(series.items(), COLOURS, MARKERS, strict=False):
            if not points:
                continue
            x, y = np.array([(point.level, point.value) for point in points]).T
            (dots,) = axes.plot(x, y, marker, color=colour, markersize=4.5, alpha=0.85, clip_on=False)
            chart.legend += [(dots, short(name))] if len(series) > 1 or lines_from is None else []
            if foreseen := forecasts.get(name):
                hollow: Any = {"marker": marker, "markersize": 7, "markerfacecolor": "none", "linestyle": ""}
                axes.plot(*_means(foreseen), color=colour, clip_on=False, **hollow)
                keys["forecast"] = Line2D([], [], color=GREY, **hollow | {"marker": "o"})
            if foreseen and not {point.level for point in foreseen} & set(x):
                axes.plot(*_means([*points, *foreseen]), color=colour, linewidth=1.1, linestyle="--")
            elif lines_from is None:
                axes.plot(*_means(points), color=colour, linewidth=1.3)
            elif (line := strictest(points)) and lines_from[name] < x.max():
                along = np.linspace(max(lines_from[name], x.min()), x.max(), 30)
                fitted, low, high = line.at(along)
                axes.plot(along, fitted, color=colour, linewidth=1.5)
                axes.fill_between(along, low, high, color=colour, alpha=0.15, linewidth=0)
            if fit := saturating.get(name):
                along = np.linspace(smooth_from, x.max(), 60)
                axes.plot(along, saturation.along(fit, along), color=colour, linewidth=1.5, linestyle=":")
                keys["saturating fit"] = Line2D([], [], color=GREY, linestyle=":")
        chart.legend += [(handle, label) for label, handle in keys.items()]
        shown = [point for points in (*series.values(), *forecasts.values()) for point in points]
        axes.set_ylim(0, min(1, 1.2 * max(point.value for point in shown) + 0.01))
        levels = sorted({point.level for point in shown})
        if len(levels) <= 11 and min(np.diff(levels), default=1) >= levels[-1] / 12:
            axes.set_xticks(levels, [f"{level:g}" for level in levels])
    return chart


def _means(points: Sequence[Point]) -> tuple[list[float], list[float]]:
    means = by_level(points)
    return list(means), list(means.values())


def slopes(chart: Chart, fits: Sequence[Fit], unit: str) -> Chart:
    """Each class's slope and interval, with the steepest loss on top."""
    fits = sorted(fits, key=lambda fit: -fit["slope"])
    with _drawing(chart, f"Change in AP per {unit}", "", 1.1 + 0.22 * len(fits)) as axes:
        for row, fit in enumerate(fits):
            interval = np.array([fit["slope_low"], fit["slope_high"]], float)
            axes.plot(interval, [row, row], color=COLOURS[0], alpha=0.5, linewidth=2)
        axes.plot([fit["slope"] for fit in fits], range(len(fits)), "o", color=COLOURS[0], markersize=4.5)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set_yticks(range(len(fits)), [short(fit["class_name"] or "") for fit in fits])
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
            (line,) = axes.plot(*np.array(curve).T, color=colour, linewidth=1.3, marker="." if len(curve) < 13 else "")
            chart.legend += [(line, name)] if len(chart.legend) < MAX_LEGEND else []
        if scored_at:
            chart.legend.append((axes.axvline(scored_at, color=GREY, linewidth=0.8, linestyle="--"), "scored"))
        # The first steps' losses would flatten the rest.
        settled = max(value for curve in curves.values() for _, value in curve[len(curve) // 8 :])
        axes.set_ylim(0, 1.3 * settled or 1)
        axes.set_xlim(left=0)
    return chart
