"""The page of a forecast that was made from a results file."""

from collections.abc import Mapping

from noisekit.analysis.curve import means_of
from noisekit.analysis.results_forecast import ResultsForecast
from noisekit.noise import Noise
from noisekit.report.acceptance import sheet_files
from noisekit.report.curves import Plotted, class_groups
from noisekit.report.html import chart_files, render
from noisekit.report.tables import scores_csv


def forecast_files(forecast: ResultsForecast, noise: Noise, size_counts: Mapping[str, list[int]]) -> dict[str, bytes]:
    summary, trained, forecasts = forecast
    plotted = Plotted(noise, trained, forecasts)
    sections = {
        "overall": list(plotted.overall()),
        "sizes": list(plotted.by_size()),
        "classes": list(plotted.by_class(class_groups(size_counts))),
    }
    files = chart_files(sections.values()) | sheet_files(summary.acceptance)
    return files | {
        "index.html": render("forecast.html", summary=summary, plotted=plotted, charts=sections, means_of=means_of),
        "forecast.csv": scores_csv(summary.noise, {"trained": trained, "forecast": forecasts}),
    }
