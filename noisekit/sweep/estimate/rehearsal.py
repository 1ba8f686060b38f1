"""A little of each part of a run, timed in a process of its own, as a run has one."""

import json
import math
import os
import secrets
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from noisekit import evaluate
from noisekit.analysis.forecast import Displacer
from noisekit.data.annotations import Annotations
from noisekit.data.coco import encode_coco
from noisekit.data.detections import Detections
from noisekit.datasets.dataset import Dataset
from noisekit.errors import NoisekitError
from noisekit.evaluate import bootstrap
from noisekit.storage.store import Store, open_store
from noisekit.sweep import starting_weights
from noisekit.sweep.plan import Plan, load_plan, require_compatible
from noisekit.sweep.run.attempt import Context
from noisekit.sweep.run.execute import noised_splits, prepare_device, task_for
from noisekit.sweep.run.pool import Slot
from noisekit.sweep.run.refining import trusted_split
from noisekit.sweep.run_folder import Failure
from noisekit.temporary import scratch_folder
from noisekit.trainers.contract import Pace

GPU_IMAGES = 96  # that are predicted, so that starting the loaders is a small part
CPU_PIXELS = 2**20  # in all the images that are predicted, at the recipe's size
CPU_IMAGES = (2, 32)  # the least and the most
SCORED_IMAGES = 100
DETECTIONS_AN_OBJECT = 3  # that a trained model is taken to have
PROBE_BYTES = 16 * 2**20


class Scoring(msgspec.Struct):
    """Seconds for one model on the whole test set."""

    score: float
    resample: float
    displace: float  # for one level of a forecast


class Rehearsal(msgspec.Struct):
    """Of one of the runs that go on at once."""

    device: str
    gpu_bytes: int
    found_gpu_full: bool
    torch_seconds: float  # for a process to start and import torch
    import_seconds: float  # and then the rest
    load_seconds: float  # for labels to be read, noised and written
    seconds_a_byte_stored: float
    label_bytes: int
    prediction_bytes: int
    detector: Pace
    refiner: Pace | None
    scoring: Scoring


class Timings(msgspec.Struct):
    staging_seconds: float  # to fetch the images, once on each machine
    rehearsals: list[Rehearsal]


def rehearse_together(store: Store, plan: Plan, slots: list[Slot], *, needs_gpu: bool = False) -> Timings:
    """One in each slot at the same time, since runs that share a machine slow each other down."""
    dataset = Dataset.open(store, plan.dataset)
    with scratch_folder() as scratch, ThreadPoolExecutor(len(slots)) as threads:
        started = time.perf_counter()
        if store.path("") is None:
            dataset.stage(list(dataset.manifest.splits), scratch)
        staging_seconds = time.perf_counter() - started

        def start(slot: Slot) -> subprocess.Popen[bytes]:
            arguments = [store.uri(), plan.key, str(scratch), slot.threads, needs_gpu or bool(slot.gpu), time.time()]
            command = [sys.executable, "-P", "-m", __name__, json.dumps(arguments)]
            return subprocess.Popen(command, stdout=subprocess.PIPE, env=slot.environment)

        processes = list(map(start, slots))
        try:
            return Timings(staging_seconds, list(threads.map(_result_of, processes)))
        finally:
            for process in processes:
                process.kill()


class _Answer(msgspec.Struct):
    rehearsal: Rehearsal | None = None
    failure: Failure | None = None


def _result_of(process: subprocess.Popen[bytes]) -> Rehearsal:
    output, _ = process.communicate()
    if process.returncode:
        raise NoisekitError(f"A timed run ended with status {process.returncode}. Memory may have run out.")
    answer = msgspec.json.decode(output.splitlines()[-1], type=_Answer)
    if answer.failure:
        raise answer.failure.as_error()
    assert answer.rehearsal
    return answer.rehearsal


def _rehearse(store: Store, plan: Plan, context: Context, spawned_at: float) -> Rehearsal:
    require_compatible(plan)
    prepare_device(plan, context)
    from noisekit.trainers import device, pacing

    torch_seconds = time.time() - spawned_at
    import_seconds = _seconds(plan.trainer.load)

    started = time.perf_counter()
    dataset = Dataset.open(store, plan.dataset)
    run = max((run for run in plan.runs if run.arm == "noisy"), key=lambda run: run.level)
    splits = {name: noisy for name, _, noisy in noised_splits(plan, run, dataset, context.scratch)}
    task = task_for(plan, run, splits, store)
    label_bytes = sum(len(encode_coco(split.labels)) for split in splits.values())
    test = dataset.load(["test"], context.scratch)["test"]
    load_seconds = time.perf_counter() - started

    sample = test.thinned(GPU_IMAGES if device.gpu_count() else _cpu_images(plan))
    detector = plan.trainer.rehearse(task, sample)
    refiner = None
    if refining := plan.refining:
        weights = starting_weights.read(store, refining.trainer.starting_weights)
        refiner = refining.trainer.rehearse(trusted_split(refining, dataset, context.scratch), plan.precision, weights)
    scored = test.thinned(SCORED_IMAGES).labels
    detections = _as_if_trained(scored, with_masks=plan.recipe.learns_masks)
    gpu_bytes, found_gpu_full = pacing.gpu_use()
    return Rehearsal(
        device=device.device_name(),
        gpu_bytes=gpu_bytes,
        found_gpu_full=found_gpu_full,
        torch_seconds=torch_seconds,
        import_seconds=import_seconds,
        load_seconds=load_seconds,
        seconds_a_byte_stored=_seconds_a_byte_stored(store, plan),
        label_bytes=label_bytes,
        prediction_bytes=len(msgspec.json.encode(detections.to_results())) * len(test.images) // len(scored.images),
        detector=detector,
        refiner=refiner,
        scoring=_scoring(plan, scored, detections, len(test.images)),
    )


def _cpu_images(plan: Plan) -> int:
    size = plan.recipe.image_size
    return int(np.clip(CPU_PIXELS // math.prod(size) if size else 0, *CPU_IMAGES))


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _seconds_a_byte_stored(store: Store, plan: Plan) -> float:
    """It also shows that this machine may write and delete."""
    key = f"{plan.folder}/probe-{secrets.token_hex(8)}"
    data = os.urandom(PROBE_BYTES)
    seconds = _seconds(lambda: store.put(key, data))
    store.delete([key])
    return seconds / PROBE_BYTES


def _as_if_trained(truth: Annotations, *, with_masks: bool) -> Detections:
    """After a few steps a model's masks are speckles, which take a hundred times as long to forecast from."""
    objects = truth.take(np.flatnonzero(~truth.crowd).repeat(DETECTIONS_AN_OBJECT))
    rles = objects.drawn() if with_masks else np.full(len(objects), None)
    return Detections(objects.image, objects.label, objects.boxes, np.linspace(0, 1, len(objects)), rles)


def _scoring(plan: Plan, truth: Annotations, detections: Detections, test_images: int) -> Scoring:
    """Each has a cost for every class and one for every image, so it is timed on one image and on the whole sample."""
    truth = replace(truth, detection_cap=plan.detection_cap)
    noise = plan.noise_at(plan.levels[-1])
    images = len(truth.images)

    def on_test_set(work: Callable[[Annotations, Detections], object]) -> float:
        first = (truth.with_images(np.arange(images) == 0), detections.take(detections.image == 0))
        on_one = min(_seconds(lambda: work(*first)) for _ in range(2))  # the first call may import something
        on_sample = _seconds(lambda: work(truth, detections))
        return on_one + max(0, on_sample - on_one) * (test_images - 1) / max(1, images - 1)

    def resample(labels: Annotations, found: Detections) -> object:
        return bootstrap.resample(labels, found, bootstrap.draw_weights(len(labels.images)))

    def displace(labels: Annotations, found: Detections) -> object:
        return Displacer(labels, found).displaced(noise)

    return Scoring(on_test_set(evaluate.score), on_test_set(resample), on_test_set(displace) if noise.displaces else 0)


def main(store_uri: str, plan_key: str, scratch: str, threads: int, needs_gpu: bool, spawned_at: float) -> None:
    try:
        store = open_store(store_uri)
        context = Context(scratch=Path(scratch), threads=threads, needs_gpu=needs_gpu)
        answer = _Answer(rehearsal=_rehearse(store, load_plan(store, plan_key), context, spawned_at))
    except Exception as error:
        if not isinstance(error, NoisekitError):
            traceback.print_exc()
        answer = _Answer(failure=Failure.of(error))
    print(f"\n{msgspec.json.encode(answer).decode()}", flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main(*json.loads(sys.argv[1]))
        os._exit(0)  # tearing torch down takes a second and gains nothing
