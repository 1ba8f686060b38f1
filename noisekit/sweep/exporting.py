"""A trained model, out of the store."""

import msgspec

from noisekit.datasets.dataset import Dataset
from noisekit.errors import IncompleteError, InputError
from noisekit.storage.store import Store
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.run_folder import WEIGHTS, RunFolder
from noisekit.trainers.extra import require_training_extra


class Exported(msgspec.Struct):
    run: str  # its label
    classes: list[str]  # in the order of the model's labels


def chosen_run(plan: Plan, name: str | None) -> Run:
    """By default, the first seed at the lowest level."""
    if name is None:
        return min((run for run in plan.runs if run.arm == "noisy"), key=lambda run: run.level)
    run = plan.find(name)
    if run.arm == "refiner":
        raise InputError("Only a detector can be exported. For a refiner of your own, use `noisekit refine train`.")
    return run


def export(store: Store, plan: Plan, run: Run) -> tuple[Exported, dict[str, bytes]]:
    folder = RunFolder(store, plan, run)
    if folder.state().needs_training:
        raise IncompleteError(
            f"{run.label} of {plan.name} is not trained yet, as that was last started, with any --set. Run the sweep "
            "as you want it, which repeats nothing that is done, or choose another run with --run."
        )
    require_training_extra()
    classes = Dataset.open(store, plan.dataset).manifest.classes
    return Exported(run.label, classes), plan.trainer.export(folder.read(WEIGHTS), classes)
