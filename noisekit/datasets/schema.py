"""The `dataset` of a sweep file."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from noisekit.data import ExifRule, Format
from noisekit.data.coco_reading import class_name
from noisekit.typed_fields import Distinct, Listed, Location, Strict, Text

SPLITS = ("train", "val", "test")

ClassName = Annotated[Text, AfterValidator(class_name)]
CopyRule = Literal["all", "by-name", "by-look", "exact"]  # how copies are known, beside by identical content


class SplitSource(Strict):
    annotations: Location
    images: Location | None = None
    format: Format | None = None


class Holdout(Strict):
    """Shares of the training images to set aside."""

    test: Annotated[float, Field(ge=0, le=0.9)] = 0
    val: Annotated[float, Field(ge=0, le=0.9)] = 0
    seed: Annotated[int, Field(ge=0)] = 0


class GroupBy(Strict):
    """Images that belong on one side of a split, such as those of one video or one patient."""

    name: Text | None = None  # a regular expression for the part of their file names that they share
    key: Text | None = None  # of their records in a COCO file

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if (self.name is None) == (self.key is None):
            raise ValueError("Give either `name`, a regular expression for file names, or `key`, as in video_id.")
        try:
            re.compile(self.name or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"`name` is not a regular expression ({error}). Correct it.") from None
        return self


class DatasetSource(Strict):
    """Either the `name` or digest of a dataset in the store, or the files of each split."""

    name: Text | None = None
    train: SplitSource | None = None
    val: SplitSource | None = None
    test: SplitSource | None = None
    split: Holdout | None = None
    classes: Annotated[tuple[ClassName, ...], Listed, Distinct] | None = None
    exif: ExifRule = "auto"
    copies: CopyRule = "all"
    group_by: GroupBy | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.name and (self.splits or self.classes or self.split or self.group_by or self.copies != "all"):
            raise ValueError(f"{self.name!r} names a whole dataset. To change it, give `train` and `test` instead.")
        held = self.split or Holdout()
        has_test_set = self.test or held.test
        if not self.name and not (self.train and has_test_set):
            raise ValueError("Give `train`, and either `test` or a share to hold out, as in `split: {test: 0.2}`.")
        given_twice = (self.test and held.test) or (self.val and held.val)
        if given_twice or held.test + held.val >= 1:
            raise ValueError("`split` takes shares of `train`, under 1 in all, for splits that have no files.")
        return self

    @property
    def splits(self) -> dict[str, SplitSource]:
        sources = {name: getattr(self, name) for name in SPLITS}
        return {name: source for name, source in sources.items() if source}
