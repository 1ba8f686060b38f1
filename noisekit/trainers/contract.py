"""What a trainer does: it takes labels, images, a seed and a place for checkpoints, and gives predictions.

Nothing outside this package knows more of a recipe than these classes say. They load without torch.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

from pydantic import BaseModel, ConfigDict

from noisekit.data.detections import Detections
from noisekit.data.image_files import Split
from noisekit.progress import SILENT, Progress
from noisekit.stopping import Stop
from noisekit.trainers import Precision
from noisekit.trainers.history import History


@dataclass(frozen=True)
class Task:
    """What to learn from. Test labels are never part of it."""

    seed: int
    precision: Precision
    train: Split
    val: Split | None = None
    starting_weights: bytes | None = None


class Checkpoints(Protocol):
    """A place that outlives an attempt."""

    def latest(self) -> bytes | None: ...

    def save(self, step: int, data: bytes, previous_step: int) -> None:
        """`previous_step` is that of the checkpoint before this one."""


@dataclass(frozen=True, kw_only=True)
class Control:
    """How a training is watched and stopped. None of it changes the result."""

    checkpoint_seconds: float | None = None  # None: as `cadence` has it
    sends_checkpoints: bool = False  # over a network
    progress: Progress = SILENT
    stop: Stop = field(default_factory=Stop)


@dataclass(frozen=True)
class Trained:
    model: bytes  # all that is needed to predict, or to refine, in a form that runs no code when it is loaded
    history: History
    resumed_from: int  # the step at which this attempt began
    seconds: float  # that this attempt spent in training steps


@dataclass(frozen=True, kw_only=True)
class Pace:
    """What a few steps showed of a training."""

    start_seconds: float  # to build it, and what its first steps take beyond the others
    step_seconds: float
    other_seconds: float = 0  # for all that the whole training does between its steps and after them
    item_seconds: float = 0  # to predict an image, or to refine an object
    checkpoint_seconds: float  # for which one holds it up
    checkpoint_bytes: int
    model_bytes: int


@dataclass(frozen=True)
class DataShape:
    """What a recipe may take from a dataset."""

    classes: int
    masks: bool
    images: int  # for training
    has_val: bool = False
    most_to_learn: int = 0  # objects in one training image
    most_to_find: int = 0  # objects in one image of any split. It may change predictions, but never weights.


@dataclass(frozen=True)
class Outline:
    """What plans and reports may know of a recipe."""

    steps: int
    kept_step: int  # the weights after this step are the result
    batch_size: int
    image_size: tuple[int, int] | None  # the limits on an image's longer and shorter side
    learns_masks: bool
    starting_weights: str | None  # their name; see `backbones`
    optimizer: str  # in words
    memory_bytes: float  # that one training on a CPU needs


class Trainer(ABC):
    """A recipe that has been worked out for one dataset."""

    name: ClassVar[str]  # under which a plan finds this class again
    version: ClassVar[int]  # raise it when the same recipe and seed give other weights: it is in every run's digest

    @classmethod
    @abstractmethod
    def from_stored(cls, recipe: dict[str, Any]) -> Self: ...

    @property
    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """All that decides a training but its data and seed, as JSON. Plans hold it, and digests cover it."""

    @property
    @abstractmethod
    def outline(self) -> Outline: ...

    def differences(self, other: Trainer) -> list[str]:
        """In a reader's words, the parts in which another recipe differs."""
        return [] if self.stored == other.stored else ["everything"]

    @abstractmethod
    def train(self, task: Task, checkpoints: Checkpoints, control: Control) -> Trained:
        """Go on from the latest checkpoint. If asked to stop, save one and raise StoppedError."""

    @abstractmethod
    def predict(self, model: bytes, precision: Precision, split: Split, progress: Progress) -> Detections: ...

    def load(self) -> None:
        """Import now what it would import to train, so that this can be timed apart."""
        return

    @abstractmethod
    def rehearse(self, task: Task, test: Split) -> Pace:
        """Take a few steps, and predict some test images with the result."""

    @abstractmethod
    def export(self, model: bytes, classes: Sequence[str]) -> dict[str, bytes]:
        """Files, by name, with which the model can be used without noisekit."""


class TrainerOptions(BaseModel, ABC):
    """The `recipe` of a sweep file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str

    def with_files_read(self) -> Self:
        """Take in whatever only the user's machine has. It is never called on a sweep that came from a store."""
        return self

    @property
    @abstractmethod
    def detector(self) -> str:
        """The model, in words."""

    def notes(self, shape: DataShape) -> list[str]:
        """What a user should know about how the recipe is run."""
        return []

    @property
    @abstractmethod
    def starting_weights(self) -> str | None: ...

    @abstractmethod
    def for_data(self, shape: DataShape) -> Trainer: ...
