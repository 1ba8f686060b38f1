"""Speed must not change the science: three seeds of the tuned path beside three of stock fp32, on photographs.

Also whether a trainer's memory is flat. Needs the strawberries in $NOISEKIT_TEST_DATA, or ./data.
"""

import math
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import fmean

import msgspec
import psutil

from benchmarks.measure import DATA, Row, example, python
from noisekit.progress import Phase, Progress
from noisekit.storage.store import open_store
from noisekit.sweep.prepare import prepare
from noisekit.sweep.run.attempt import Context
from noisekit.sweep.run.execute import execute
from noisekit.sweep.run_folder import RunFolder
from noisekit.sweep.schema import load_sweep

LEVELS = (0, 10)
SEEDS = (0, 1, 2)
TOLERANCE = 0.02  # of AP
EPOCHS = 6
MEMORY_GROWTH = 1.05  # at most, over the second half of a training


class Outcome(msgspec.Struct):
    ap: dict[str, float]  # by kind of score
    gigabytes_by_epoch: list[float]


class MemoryLog(Progress):
    def __init__(self) -> None:
        self.gigabytes_by_step: list[float] = []

    def update(self, phase: Phase, done: int, total: int, run: str | None = None) -> None:
        if phase == "train":
            self.gigabytes_by_step.append(psutil.Process().memory_info().rss / 1e9)


def run(folder: Path) -> Iterator[Row]:
    if not (DATA / "strawberries").is_dir():
        yield Row("tuned beside stock fp32, on photographs", f"not measured: no {DATA}/strawberries")
        return
    runs = list(product(("stock", "tuned"), LEVELS, SEEDS))
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        in_order = pool.map(lambda run: _train_in_a_process(folder, *run), runs)
        outcomes = dict(zip(runs, in_order, strict=True))
    for level, kind in product(LEVELS, ("box", "mask")):
        tuned = fmean(outcomes["tuned", level, seed].ap[kind] for seed in SEEDS)
        stock = fmean(outcomes["stock", level, seed].ap[kind] for seed in SEEDS)
        work = f"strawberries, uniform {level}, {kind} AP, mean of three seeds"
        yield Row(work, f"{tuned:8.3f}, stock fp32 {stock:.3f} (within {TOLERANCE})", abs(tuned - stock) <= TOLERANCE)

    memory = _train_in_a_process(folder, "long", level=0, seed=0).gigabytes_by_epoch
    sizes = ", ".join(f"{gigabytes:.2f}" for gigabytes in memory)
    is_flat = memory[-1] < MEMORY_GROWTH * memory[len(memory) // 2]
    yield Row("a trainer's memory after each epoch", f"{sizes} GB", is_flat)


def _train_in_a_process(folder: Path, variant: str, level: int, seed: int) -> Outcome:
    run_folder = folder / f"{variant}-{level}-{seed}"
    python("-m", "benchmarks.parity", run_folder, variant, level, seed)
    return msgspec.json.decode((run_folder / "result.json").read_bytes(), type=Outcome)


def train(folder: Path, variant: str, level: str, seed: str) -> Outcome:
    """`variant` is stock, tuned or long."""
    sweep, changes = example("strawberries")
    changes += [f"levels={sorted({0, int(level)})}", f"seeds={seed}"]
    if variant == "stock":
        from noisekit.trainers.mmdet import model

        model.with_subclasses = lambda config: config
        changes.append("precision=fp32")
    if variant == "long":
        changes.append(f"recipe.epochs={EPOCHS}")
    store = open_store(folder)
    plan, _ = prepare(load_sweep(sweep, changes), store)

    memory = MemoryLog()
    # Without checkpoints, each of which is a passing copy of the model and its optimizer.
    context = Context(scratch=folder, threads=1, checkpoint_seconds=math.inf, progress=memory)
    scores = execute(RunFolder(store, plan, plan.runs[-1]), context)
    assert scores and scores["mask"]
    epoch_ends = [epoch * plan.recipe.steps // EPOCHS for epoch in range(1, EPOCHS + 1)]
    return Outcome(
        ap={"box": scores["box"]["AP"] or 0, "mask": scores["mask"]["AP"] or 0},
        gigabytes_by_epoch=[memory.gigabytes_by_step[step] for step in epoch_ends],
    )


if __name__ == "__main__":
    outcome = train(Path(sys.argv[1]), *sys.argv[2:])
    Path(sys.argv[1], "result.json").write_bytes(msgspec.json.encode(outcome))
