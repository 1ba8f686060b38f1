"""AP against noise, without training."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

from noisekit.analysis import KEEP
from noisekit.api.edges import as_json, read_noise, read_truth
from noisekit.api.options import (
    Annotators,
    Argument,
    Force,
    Json,
    Location,
    NoiseName,
    Option,
    Out,
    ReplayedAudit,
    parse_anchors,
    parse_levels,
)
from noisekit.api.pages import check_page, fresh_folder, write_page
from noisekit.progress import SILENT, Progress

Anchors = Annotated[
    Mapping[float, Location] | None,
    Option(
        "Results of a model trained at that level.",
        "LEVEL=RESULTS.json",
        ("--anchor",),
        repeats=True,
        parse=parse_anchors,
    ),
]


def forecast(
    truth: Annotated[Location, Argument("Clean test labels.", "TRUTH.json")],
    results: Annotated[Location, Argument("A clean model's COCO results on them.", "RESULTS.json")],
    *,
    levels: Annotated[
        Iterable[float], Option("In the noise's unit, such as 0,1,2,4,6,10 pixels.", "L,L,...", parse=parse_levels)
    ],
    noise: NoiseName = "uniform",
    anchors: Anchors = None,
    keep: Annotated[float, Option("The share of the clean AP that the tolerance keeps.")] = KEEP,
    audit: ReplayedAudit = None,
    annotators: Annotators = (),
    out: Out = None,
    force: Force = False,
    progress: Progress = SILENT,
) -> Json:
    """Forecast AP against noise from one model's results, without training."""
    from noisekit.analysis.results_forecast import forecast_from_results
    from noisekit.data.checks import size_counts
    from noisekit.outputs import Outputs
    from noisekit.report.forecast import forecast_files

    chosen = read_noise(noise, 0, audit, annotators)
    anchor_files = {float(level): Path(path) for level, path in (anchors or {}).items()}
    wanted = [float(level) + 0 for level in levels]  # + 0 makes -0.0 a plain zero
    file = read_truth(truth, results)
    outputs = Outputs(*file.read_from, results, audit, *anchor_files.values(), force=force)
    check_page(outputs, "forecast", out)

    result = forecast_from_results(file, Path(results), chosen, wanted, anchor_files, keep, progress)
    files = forecast_files(result, chosen, size_counts(file.labels))
    folder = out or fresh_folder(f"forecast-{noise}", files["forecast.csv"] + files.get("acceptance.json", b""))
    return as_json(result.summary, report=write_page(outputs, "forecast", folder, files))
