"""What COCO's annotation and results files have in common: JSON, ids and segmentations."""

import re
from functools import cache
from typing import Annotated, Any, TypeVar, cast

import msgspec

from noisekit.data import masks
from noisekit.data.annotations import ImageInfo
from noisekit.errors import InputError

MAX_COORDINATE = 1e9

Id = int | float | str
Coordinate = Annotated[float, msgspec.Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
T = TypeVar("T")


class RleRecord(msgspec.Struct):
    size: tuple[int, int]
    counts: list[int] | str


Segmentation = list[list[Coordinate] | Coordinate] | RleRecord | None


def id_key(value: Id) -> int | float | str:
    """One key for 7, 7.0 and "7"."""
    return int(value) if isinstance(value, str) and re.fullmatch(r"-?\d{1,40}", value) else value


@cache
def _decoder(shape: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(shape, strict=False)


def decode(data: bytes | msgspec.Raw, shape: type[T], where: str) -> T:
    """JSON as `shape`, or an error that names the place and the cause."""
    try:
        return _decoder(cast(Any, shape)).decode(data)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: {error}. Correct the value, or export the file again.") from None
    except msgspec.DecodeError as error:
        raise InputError(f"{where}: {_explain(bytes(data), str(error))}") from None
    except UnicodeDecodeError:
        raise InputError(f"{where}: this is not UTF-8 text. If it is the right file, save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{where}: the JSON is nested too deeply to be a COCO file.") from None


def _explain(data: bytes, error: str) -> str:
    if b"\0" in data[:4]:
        return "this is not UTF-8 text. If it is the right file, save it as UTF-8."
    if not (place := re.search(r"\(byte (\d+)\)", error)):
        return "the JSON ends early, so the file is empty or cut short. Export or copy it again."
    at = int(place[1])
    line = data.count(b"\n", 0, at) + 1
    near = " ".join(data[max(0, at - 120) : at + 40].decode(errors="replace").split())
    if re.search(rb"NaN|Infinity", data[max(0, at - 1) : at + 9]):
        return f"line {line} has a number that is NaN or infinite, in: {near}. Correct or remove that item."
    return f"line {line} is not valid JSON ({error.partition(': ')[2] or error}), in: {near}"


def read_rle(record: RleRecord, image: ImageInfo) -> masks.Rle:
    """Raises ValueError with the cause and the mend."""
    height, width = record.size
    if (width, height) != (image.width, image.height):
        raise ValueError(
            f"its RLE is {width} wide and {height} high, but {image.file_name!r} is listed as "
            f"{image.width}x{image.height}. Export the masks at the image's size"
        )
    try:
        return masks.compress(record.counts, height, width)
    except (ValueError, OverflowError, TypeError) as error:
        raise ValueError(f"its RLE is damaged ({error}). Export it again") from None


def read_rings(segmentation: list[Any]) -> tuple[list[list[float]], list[str]]:
    """One object's polygons in COCO's own form, and the repairs that this took. Raises ValueError."""
    ring = segmentation[0] if len(segmentation) == 1 else None
    if type(ring) is list and len(ring) >= 6 and not len(ring) % 2 and ring[:2] != ring[-2:]:
        return segmentation, []  # the usual object, which needs nothing
    repairs = []
    if segmentation and all(type(part) is float for part in segmentation):
        segmentation, repairs = [segmentation], ["polygons that were not nested in a list"]
    elif any(type(part) is float for part in segmentation):
        raise ValueError("its segmentation mixes numbers and lists. Write it as [[x0, y0, x1, y1, ...], ...]")
    elif len(segmentation) > 2 and all(len(part) == 2 for part in segmentation):
        segmentation = [[value for point in segmentation for value in point]]
        repairs = ["polygons that were lists of points"]
    rings = []
    for ring in segmentation:
        if len(ring) % 2:
            raise ValueError(f"a polygon has {len(ring)} numbers, which are not pairs. Correct or remove it")
        if len(ring) > 2 and ring[0] == ring[-2] and ring[1] == ring[-1]:
            ring = ring[:-2]
            repairs.append("closed rings, whose repeated vertex was dropped")
        if len(ring) >= 6:
            rings.append(ring)
        elif ring:
            repairs.append("polygon parts of under three points, dropped")
    return rings, repairs
