"""What a single step tells whatever runs it."""

from contextlib import AbstractContextManager, nullcontext

from noisekit.datasets.dataset import Dataset
from noisekit.progress import Progress
from noisekit.storage.store import Store
from noisekit.sweep.plan import Plan, Run


class Scheduler(Progress):
    """This one, like Slurm, needs nothing but the exit status. Argo's is in `pipelines.pod`."""

    def attending(self, store: Store) -> AbstractContextManager[None]:
        """Around the whole step."""
        return nullcontext()

    def how_lost(self) -> str | None:
        """Why this step's previous try was ended from outside, if that is known."""
        return None

    def outcome(self, text: str) -> None:
        """How the step ended, in a line."""

    def planned(self, plan: Plan, dataset: Dataset, runs: list[Run], runs_per_gpu: int) -> None:
        """`runs` are those that need a device."""

    def scored(self, ap_by_kind: dict[str, str]) -> None: ...

    def reported_on(self, files: dict[str, bytes]) -> None: ...
