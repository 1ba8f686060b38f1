"""CUDA graphs on a real GPU. test_mock_gpu.py checks what it can of them without one."""

import pytest
import torch

from noisekit.trainers.contract import Task
from noisekit.trainers.mmdet.training import DetectorTraining
from tests.support.graphs import batch_of, worst_gap
from tests.support.training import recipe_of

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.usefixtures("exact_arithmetic"),
]


@pytest.mark.parametrize(("precision", "rounding"), [("fp32", 1e-3), ("bf16", 0.05)])
@pytest.mark.parametrize("name", ["tiny", "tiny-cascade", "standard", "paper"])
def test_a_recorded_step_has_the_gradients_of_a_plain_one(shapes, name, precision, rounding):
    training = DetectorTraining(recipe_of(name, learning_rate=1e-3), Task(0, precision, shapes))
    assert worst_gap(training) <= rounding


@pytest.mark.parametrize("earlier_steps", [1, 2], ids=["while it is recorded", "once it is recorded"])
def test_a_step_that_runs_out_of_memory_goes_on_without_graphs(shapes, earlier_steps):
    training = DetectorTraining(recipe_of("paper", iterations=100), Task(0, "bf16", shapes))
    batch = batch_of(training, (1344, 800), 0)
    for _ in range(earlier_steps):
        training.learn_from(batch)
    torch.cuda.empty_cache()
    room = 3e9 if earlier_steps == 1 else torch.cuda.memory_reserved()
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        for _ in range(2):
            training.learn_from(batch)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert training.to_checkpoint() and len(training.history.losses) > 1
    assert not training.forward.graphed.recordings
