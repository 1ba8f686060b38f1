"""Small sweeps that really train, and the command line as a user calls it."""

import json
import subprocess
import sys

import yaml

from noisekit.datasets.shapes import write_shapes

NOISEKIT = [sys.executable, "-P", "-m", "noisekit"]


def write_sweep(folder, train=12, test=4, **keys):
    write_shapes(folder, "train", train, seed=0)
    write_shapes(folder, "test", test, seed=1)
    sweep = {
        "name": "small",
        "dataset": {split: {"annotations": f"{split}.json", "images": split} for split in ("train", "test")},
        "noise": "uniform",
        "levels": [0, 4],
        "recipe": {"name": "tiny", "image_size": 64, "iterations": 12, "batch_size": 2},
        "precision": "fp32",
    }
    (folder / "sweep.yaml").write_text(yaml.safe_dump(sweep | keys))
    return folder / "sweep.yaml"


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def noisekit(*arguments, status=0, timeout=300, **options):
    done = subprocess.run([*NOISEKIT, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr, done.stderr
    return done


def noisekit_json(*arguments, **options):
    return json.loads(noisekit(*arguments, "--json", **options).stdout)
