"""Timing whole processes, and the rows that a benchmark prints."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import yaml

DATA = Path(os.environ.get("NOISEKIT_TEST_DATA", "data")).absolute()  # the public sets of docs/development.md


@dataclass(frozen=True)
class Row:
    work: str
    result: str
    met: bool | None = None  # None where there is no floor, or nothing was measured

    def __str__(self) -> str:
        return f"{self.work:<58} {self.result}{'  BELOW THE FLOOR' if self.met is False else ''}"


def ratio(work: str, ours: float, peer: float, floor: float | None = None, unit: str = "s") -> Row:
    speed_up = peer / ours
    result = f"{ours:8.2f} {unit}, peer {peer:8.2f} {unit}: {speed_up:5.2f}x"
    if not floor:
        return Row(work, result)
    return Row(work, f"{result} (floor {floor:g}x)", speed_up >= floor)


class Usage(NamedTuple):
    cpu: float
    wall: float
    gigabytes: float


def python(*arguments: str | Path | float) -> Usage:
    """What one Python process takes, from its start to its exit."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    errors = process.stderr.read() if process.stderr else b""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed:\n{errors.decode()}")
    return Usage(
        cpu=usage.ru_utime + usage.ru_stime,
        wall=time.perf_counter() - started,
        gigabytes=usage.ru_maxrss * 1024 / 1e9,
    )


def at_most(work: str, value: float, limit: float, unit: str = "", places: int = 3) -> Row:
    return Row(work, f"{value:8.{places}f}{unit} (at most {limit:g})", value <= limit)


def example(name: str) -> tuple[Path, list[str]]:
    """A sweep file of examples/, and the changes that point it at DATA."""
    path = Path(__file__).parents[1] / "examples" / f"{name}.yaml"
    dataset = yaml.safe_load(path.read_text())["dataset"]
    changes = []
    for split in ("train", "test"):
        for key, location in dataset[split].items():
            changes.append(f"dataset.{split}.{key}={DATA / location.removeprefix('../data/')}")
    return path, changes
