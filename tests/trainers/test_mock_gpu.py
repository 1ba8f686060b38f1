"""Training on a mock GPU, which counts waits and refuses tensors on the wrong device. It needs a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import json, sys
from pathlib import Path
from benchmarks import mock_gpu
mock_gpu.install()
import torch
from benchmarks import contenders
from noisekit.errors import DivergedError, StoppedError
from noisekit.trainers import loaders
from noisekit.trainers.contract import Task
from noisekit.trainers.mmdet.predict import load_model, predict
from noisekit.trainers.mmdet.training import DetectorTraining
from tests.support.training import KeptInMemory, first_batch, run_training

loaders.count_for = lambda device: 0
folder, found = Path(sys.argv[1]), {}

def task(objects):
    return Task(0, "bf16", contenders.generated(folder, 2, objects))

def small(name, **options):
    recipe = contenders.recipe_named(name, narrower=16, image_size=96, batch_size=2, **options)
    stages = recipe.model["train_cfg"]["rcnn"]
    for stage in stages if isinstance(stages, list) else [stages]:
        stage["sampler"]["num"] = 16
    return recipe

def counts_of(work):
    mock_gpu.take_counts()
    work()
    counts = mock_gpu.take_counts()
    return {"launches": counts.launches, "waits": counts.waits}

def attempt(work):
    try:
        work()
    except (RuntimeError, DivergedError, StoppedError) as error:
        return str(error)

ones = torch.ones(3, device="cuda")
found["planted"] = [
    counts_of(work)["waits"].total()
    for work in (ones.sum().item, ones.tolist, lambda: ones[ones > 0], lambda: ones.new_tensor([1, 2]), ones.exp)
]
found["mixed"] = attempt(lambda: ones + torch.ones(3))

for name, numbers in (("standard", [7]), ("paper", [7]), ("tiny", [0, 1, 300]), ("tiny-cascade", [7])):
    for objects in numbers:
        training = DetectorTraining(small(name), task(objects))
        batch = first_batch(training)
        training.learn_from(batch)
        found[f"{name} {objects}"] = counts_of(lambda: training.learn_from(batch))

recipe, checkpoints, labelled = small("tiny", iterations=5), KeptInMemory(), task(3)
attempt(lambda: run_training(DetectorTraining(recipe, labelled), checkpoints, stop_at=3))
trained = run_training(DetectorTraining(recipe, labelled), checkpoints)
found["resumed"] = [trained.resumed_from, [row["step"] for row in trained.history.losses]]
model = load_model(recipe, "bf16", trained.model)
found["predicted"] = len(predict(model, recipe, labelled.train, lambda _: None).boxes)

for name in ("tiny", "tiny-cascade"):
    checkpoints, training = KeptInMemory(), DetectorTraining(small(name, iterations=9, learning_rate=1e30), labelled)
    message = attempt(lambda: run_training(training, checkpoints, stop_at=6))
    found[f"diverged {name}"] = [message, bool(checkpoints.data)]
print(json.dumps(found))
"""

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    command = [sys.executable, "-c", SCRIPT, tmp_path_factory.mktemp("images")]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_a_step_waits_only_for_nms_and_its_rois_and_a_training_resumes_predicts_and_diverges(found):
    assert found["planted"] == [1, 1, 1, 1, 0] and "both cuda:0 and cpu" in found["mixed"]
    for case in ("standard 7", "paper 7", "tiny 0", "tiny 1", "tiny 300"):
        assert found[case]["waits"] == {"boxes.py:nms": 1, "roi_stage.py:_on_host": 1}, case
    assert found["tiny-cascade 7"]["waits"] == {"boxes.py:nms": 1, "roi_stage.py:_on_host": 3}
    assert found["standard 7"]["launches"] <= 800 and found["paper 7"]["launches"] <= 1400

    assert found["resumed"] == [2, [1, 2, 3, 4, 5]] and found["predicted"] > 0
    for name in ("tiny", "tiny-cascade"):
        message, has_checkpoint = found[f"diverged {name}"]
        assert message.startswith("Training diverged: the loss at step") and not has_checkpoint
