"""The forecast from a full-size detector, beside Table 2 of Agnew et al. (2023). Seconds."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.detr import RESULTS, TRUTH
from benchmarks.measure import Row
from noisekit import api
from noisekit.analysis.papers import agnew
from noisekit.evaluate.bootstrap import METRICS


def run(folder: Path) -> Iterator[Row]:
    if not RESULTS.is_file():
        yield Row("forecast beside Agnew's Table 2", f"not measured: no {RESULTS}")
        return
    yield Row("box slope as a share of the constant, % a pixel", "".join(f"{metric:>7}" for metric in METRICS))
    for noise, levels in agnew.LEVELS.items():
        rows = api.forecast(TRUTH, RESULTS, noise=noise, levels=levels, out=folder / noise)["forecast"]
        slopes, constants = np.polyfit(levels, [[row["box"][metric] for metric in METRICS] for row in rows], 1)
        yield Row(f"{noise}, forecast", _percentages((-slopes / constants).tolist()))
        yield Row(f"{noise}, Agnew", _percentages([_published(noise, metric) for metric in METRICS]))


def _published(noise: str, metric: str) -> float:
    (row,) = (row for row in agnew.table("fits") if (row["table"], row["noise"], row["metric"]) == ("2", noise, metric))
    return -float(row["slope"]) / float(row["constant"])


def _percentages(shares: list[float]) -> str:
    return "".join(f"{100 * share:7.1f}" for share in shares)
