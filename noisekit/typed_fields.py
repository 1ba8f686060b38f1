"""Kinds of value in the files that people type."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


def _listed(value: Any) -> Any:
    """`0, 2, 4` and `3` are lists too."""
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("The list is empty.")
    if repeated := [value for index, value in enumerate(values) if value in values[:index]]:
        raise ValueError(f"{repeated[0]!r} is listed twice.")
    return values


def absolute_location(value: str, folder: Path = Path()) -> str:
    if "://" in value:
        return value
    path = Path(value.replace("\\", "/")).expanduser()
    return str((folder / path).absolute())


Text = Annotated[str, Field(min_length=1, max_length=1000)]
Location = Annotated[Text, AfterValidator(absolute_location)]
Listed = BeforeValidator(_listed)
Distinct = AfterValidator(_distinct)


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)
