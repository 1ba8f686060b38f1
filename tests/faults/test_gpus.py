"""GPUs that do not work, or are too small. None of these needs one."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch

from noisekit.errors import BadDeviceError, GpuMemoryError, InputError, NoisekitError
from noisekit.refine.boxes import refiner
from noisekit.refine.registry import load_refiner
from noisekit.storage.store import open_store
from noisekit.sweep.plan import load_plan
from noisekit.sweep.run.attempt import Context
from noisekit.sweep.run.execute import execute
from noisekit.sweep.run_folder import RunFolder
from noisekit.trainers import device
from noisekit.trainers.contract import Task
from noisekit.trainers.mmdet.training import DetectorTraining
from tests.support.sweeps import noisekit, write_sweep
from tests.support.training import KeptInMemory, recipe_of, run_training

on_the_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU's kernels do not repeat bit for bit")
NO_MEMORY = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


@pytest.mark.slow
def test_a_step_that_was_given_a_gpu_never_trains_without_it(tmp_path, monkeypatch):
    store = ["--store", tmp_path / "store"]
    plan = noisekit("step", "plan", write_sweep(tmp_path), "--precision", "bf16", *store).stdout.strip()
    command = ["step", "execute", plan, 0, *store, "--job", "j"]
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    by_slurm = os.environ | {"CUDA_VISIBLE_DEVICES": "99"}

    def prepare(*_, **__):
        raise BadDeviceError("The driver is too old.")

    monkeypatch.setattr(device, "prepare", prepare)
    opened = open_store(tmp_path / "store")
    folder = RunFolder(opened, loaded := load_plan(opened, plan), loaded.runs[0])
    for retries in range(6):  # more than other failures get, since a cluster takes time to replace a node
        with pytest.raises(BadDeviceError):
            execute(folder, Context(job="j", retries=retries))
    for retries, options in enumerate([(["--needs-gpu"], hidden), ([], by_slurm)], 6):
        message = noisekit(*command, "--retries", retries, *options[0], env=options[1], status=1).stderr
        assert "This run was given a GPU, and cannot use it: " in message and "fp32" not in message
    given_up = noisekit(*command, "--retries", 8, status=4).stderr
    assert "after 8 attempts" in given_up and message.partition("Error: ")[2].strip() in given_up
    assert not list(tmp_path.glob("store/runs/*/*/*.safetensors"))


def test_a_given_gpu_without_bf16_is_the_machines_fault(monkeypatch):
    monkeypatch.setattr(device, "gpu_fault", lambda: None)
    monkeypatch.setattr(device, "native_precision", lambda: "fp32")
    with pytest.raises(NoisekitError, match="asks for bf16") as raised:
        device.prepare("bf16", None, needs_gpu=True)
    assert not isinstance(raised.value, InputError)


def test_fp32_is_not_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    device.prepare("fp32", 1)
    assert not torch.backends.cudnn.allow_tf32 and not device.uses_tf32()


def short_of_memory(training, step, times):
    """In the middle of that step's backward pass, when the heads already have their gradients."""
    failures = [NO_MEMORY] * times

    def fail(gradient):
        if training.history.step == step and failures:
            raise failures.pop()

    training.model.neck.lateral_convs[0].conv.weight.register_hook(fail)
    return training


@on_the_cpu
@pytest.mark.slow
def test_a_batch_that_does_not_fit_is_done_again_and_one_that_never_will_loses_no_work(shapes):
    def training():
        return DetectorTraining(recipe_of("tiny", image_size=64, batch_size=2, iterations=4), Task(0, "fp32", shapes))

    whole = run_training(training())
    again = run_training(short_of_memory(training(), step=2, times=1))
    assert (again.model, again.history.losses) == (whole.model, whole.history.losses)

    checkpoints = KeptInMemory()
    with pytest.raises(GpuMemoryError, match="too little free memory"):
        run_training(short_of_memory(training(), step=2, times=2), checkpoints)
    resumed = run_training(training(), checkpoints)
    assert (resumed.resumed_from, resumed.model) == (2, whole.model)


def test_a_refiner_that_does_not_fit_is_not_called_broken(monkeypatch):
    with zipfile.ZipFile(Path(__file__).parents[1] / "stored/format-1-wide.zip") as sample:
        data = sample.read("boxes.refiner")

    def full():
        raise NO_MEMORY

    monkeypatch.setattr(refiner, "current_device", full)
    with pytest.raises(GpuMemoryError):
        load_refiner(data, "boxes.refiner", "fp32")


KILLED_TRAINER = """
import os, time
from noisekit.trainers import loaders
batches = loaders.batches([bytes(500_000)] * 20, [[index] for index in range(20)], list, loaders=2)
next(batches)
time.sleep(0.5)
os.kill(os.getpid(), 9)
"""


def test_loaders_do_not_outlive_a_trainer_that_was_killed():
    """Its output ends only once they have let go of it too."""
    assert subprocess.run([sys.executable, "-c", KILLED_TRAINER], capture_output=True, timeout=60).returncode == -9
