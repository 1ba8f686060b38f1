"""The command line's verbs, for Python. Each returns what its command prints with `--json`.

They raise `noisekit.errors.InputError` where the input is wrong, and log repairs to the `noisekit` logger.
Each imports only what it needs, so that the command line starts quickly.
"""

from noisekit.api.audits import audit
from noisekit.api.cluster import logs, schedule, submit, unschedule, wait
from noisekit.api.datasets import data
from noisekit.api.forecasts import forecast
from noisekit.api.labels import check, convert, eval, noise
from noisekit.api.operating import estimate, export, list, prune, status, stop
from noisekit.api.refiners import refine_apply, refine_train
from noisekit.api.sweeps import compare, dry_run, report, run

__all__ = [
    "audit",
    "check",
    "compare",
    "convert",
    "data",
    "dry_run",
    "estimate",
    "eval",
    "export",
    "forecast",
    "list",
    "logs",
    "noise",
    "prune",
    "refine_apply",
    "refine_train",
    "report",
    "run",
    "schedule",
    "status",
    "stop",
    "submit",
    "unschedule",
    "wait",
]
