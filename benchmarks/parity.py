"""Speed must not change the science: three seeds of the tuned path beside three of stock fp32, on photographs.

Also whether a trainer's memory is flat. Needs the strawberries in $NOISEKIT_TEST_DATA, or ./data.
"""

import json
import math
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil

from benchmarks.measure import DATA, Row, example, python
from noisekit.progress import Phase, Progress
from noisekit.storage.store import open_store
from noisekit.sweep.prepare import prepare
from noisekit.sweep.run.attempt import Context
from noisekit.sweep.run.execute import execute
from noisekit.sweep.run_folder import RunFolder
from noisekit.sweep.schema import load_sweep

LEVELS, SEEDS, TOLERANCE = (0, 10), (0, 1, 2), 0.02
EPOCHS = 6


def run(folder: Path) -> Iterator[Row]:
    if not (DATA / "strawberries").is_dir():
        yield Row("tuned beside stock fp32, on photographs", f"not measured: no {DATA}/strawberries")
        return
    runs = list(product(("stock", "tuned"), LEVELS, SEEDS))

    def one(path: str, level: int, seed: int) -> dict[str, Any]:
        python("-m", "benchmarks.parity", own := folder / f"{path}-{level}-{seed}", path, level, seed)
        return json.loads((own / "result.json").read_text())

    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        results = dict(zip(runs, pool.map(lambda run: one(*run), runs), strict=True))
    for level, kind in product(LEVELS, ("box", "mask")):
        tuned, stock = (fmean(results[path, level, seed][kind] for seed in SEEDS) for path in ("tuned", "stock"))
        result = f"{tuned:8.3f}, stock fp32 {stock:.3f} (within {TOLERANCE})"
        yield Row(
            f"strawberries, uniform {level}, {kind} AP, mean of three seeds", result, abs(tuned - stock) <= TOLERANCE
        )
    by_epoch = one("long", 0, 0)["memory"]
    sizes = ", ".join(f"{each:.2f}" for each in by_epoch)
    yield Row("a trainer's memory after each epoch", f"{sizes} GB", by_epoch[-1] < 1.05 * by_epoch[len(by_epoch) // 2])


def train(folder: Path, path: str, level: str, seed: str) -> dict[str, Any]:
    sweep, changes = example("strawberries")
    changes += [f"levels={sorted({0, int(level)})}", f"seeds={seed}"]
    if path == "stock":
        from noisekit.trainers.mmdet import model

        model.SUBCLASSES.clear()
        model.TAKE_CONV_CFG.clear()
        changes.append("precision=fp32")
    if path == "long":
        changes.append(f"recipe.epochs={EPOCHS}")
    store, resident = open_store(folder), []
    plan, _ = prepare(load_sweep(sweep, changes), store)

    class Memory(Progress):
        def update(self, phase: Phase, done: int, total: int, run: str | None = None) -> None:
            if phase == "train":
                resident.append(psutil.Process().memory_info().rss / 1e9)

    # Without checkpoints, each of which is a passing copy of the model and its optimizer.
    scores = execute(
        RunFolder(store, plan, plan.runs[-1]),
        Context(scratch=folder, threads=1, checkpoint_seconds=math.inf, progress=Memory()),
    )
    assert scores and scores["mask"]
    ap = {"box": scores["box"]["AP"] or 0, "mask": scores["mask"]["AP"] or 0}
    return ap | {"memory": [resident[epoch * plan.recipe.steps // EPOCHS] for epoch in range(1, EPOCHS + 1)]}


if __name__ == "__main__":
    result = train(Path(sys.argv[1]), *sys.argv[2:])
    Path(sys.argv[1], "result.json").write_text(json.dumps(result))
