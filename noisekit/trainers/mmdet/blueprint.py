"""A detector and how to train it: as it is written (`Blueprint`), and as worked out for a dataset (`Recipe`)."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from noisekit.trainers.mmdet.configs import Config, from_json, nodes, require_inert

MaskForm = Literal["polygons", "bitmaps"]
FULL_SIZE = (1333, 800)  # stands in for the size of a config that states none


class _Parts(BaseModel):
    """Configs are MMDetection's, in the form of `configs.to_json`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: Config
    backbone: str | None  # names the starting weights; see `backbones`
    masks: MaskForm | None  # how the model takes them, if it does
    train_pipeline: list[Config]
    test_pipeline: list[Config]
    optim_wrapper: Config
    param_scheduler: list[Config]
    batch_size: int

    @model_validator(mode="after")
    def _inert(self) -> Self:
        require_inert([self.model, self.train_pipeline, self.test_pipeline, self.optim_wrapper, self.param_scheduler])
        return self

    @property
    def image_size(self) -> tuple[int, int] | None:
        """The limits on a test image's longer and shorter side."""
        for node in nodes(from_json(self.test_pipeline)):
            scale = node.get("scale")
            if isinstance(scale, tuple):
                return max(scale), min(scale)
        return None


class Blueprint(_Parts):
    """A named recipe or a user's config, before it meets a dataset."""

    detector: str
    base_batch_size: int | None = None  # the learning rate is for this batch, and scales with it
    epochs: int | None = None
    iterations: int | None = None
    repeats: int = 1  # passes over the data in one of the schedule's epochs
    # In place of `param_scheduler`: the epochs that divide the rate by 10. With none, the rate follows a cosine.
    drops: tuple[int, ...] | None = None
    score_epoch: int | None = None
    curve_points: int = 12  # at most, on the curves of AP by epoch
    notes: list[str] = []


class Recipe(_Parts):
    """All that decides a training but its data and seed. Time is in steps."""

    steps: int
    kept_step: int  # the weights after this step are the result
    score_every: int | None  # steps between scores on train and validation labels
    schedule_steps: int  # the length that `param_scheduler` was written for; it is stretched to `steps`
    schedule_epoch: int  # steps in one of its epochs
