"""`noisekit estimate` beside the time that `noisekit run` then takes. Keep the machine idle meanwhile."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import DATA, Row, example, python

MOST_ERROR = 0.25


def _sweeps() -> dict[str, tuple[str | Path, list[str]]]:
    berries, at_berries = example("strawberries")
    people, at_people = example("coco-person")
    coco = DATA / "coco-sample"
    splits = {
        split: {"annotations": f"{coco}/annotations/instances_{name}.json", "images": f"{coco}/{name}"}
        for split, name in (("train", "train2017"), ("test", "val2017"))
    }
    few_steps = ["noise=relative", "levels=0,0.3", "recipe={name: tiny-cascade, image_size: 96, iterations: 120}"]
    return {
        "strawberries, three levels": (berries, [*at_berries, "levels=0,4,10", "seeds=0", "recipe.iterations=150"]),
        "people, two seeds, with validation": (
            people,
            [*at_people, "noise=radial", "levels=0,5", "seeds=0,1", "recipe.iterations=100", "dataset.split.val=0.1"],
        ),
        "shapes, a cascade with a refiner": ("demo", [*few_steps, "refine={trusted: 0.3, iterations: 100}"]),
        "shapes, forecast levels and three seeds": (
            "demo",
            [
                "levels=0,2,4,6,8",
                "seeds=0,1,2",
                "train_levels=0",
                "recipe={name: tiny, image_size: 128, iterations: 150}",
            ],
        ),
        "strawberries, radial, large images": (
            berries,
            [
                *at_berries,
                "noise=radial",
                "levels=0,3,6",
                "seeds=0,1",
                "recipe={name: tiny, image_size: 256, iterations: 40}",
            ],
        ),
        "COCO's 80 classes, `standard` at 192 px": (
            "demo",
            [f"dataset={json.dumps(splits)}", "levels=0", "recipe={name: standard, image_size: 192, iterations: 25}"],
        ),
    }


def run(folder: Path) -> Iterator[Row]:
    if not DATA.is_dir():
        yield Row("estimate", "not measured: set NOISEKIT_TEST_DATA")
        return
    for number, (name, (sweep, changes)) in enumerate(_sweeps().items()):
        arguments = [str(sweep), "--store", str(folder / str(number)), *(f"--set={change}" for change in changes)]
        printed = subprocess.check_output([sys.executable, "-m", "noisekit", "estimate", *arguments, "--json"])
        estimated = json.loads(printed)["seconds"]
        taken = python("-m", "noisekit", "run", *arguments).wall
        error = estimated / taken - 1
        yield Row(name, f"{estimated:8.0f} s, took {taken:.0f} s: {error:+.0%}", abs(error) <= MOST_ERROR)
