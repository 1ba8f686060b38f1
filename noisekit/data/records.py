"""What COCO's annotation and results files have in common: JSON, ids and segmentations."""

import re
from functools import cache
from typing import Annotated, Any, cast

import msgspec

from noisekit.data import masks
from noisekit.data.annotations import ImageInfo
from noisekit.errors import InputError

MAX_COORDINATE = 1e9
MIN_RING_LENGTH = 6  # numbers: the x and y of three vertices
# Bytes that a message quotes around the place where JSON goes wrong
QUOTED_BEFORE = 120
QUOTED_AFTER = 40

Id = int | float | str
Record = dict[str, Any]  # an image, a category, an object or a result, as in a file
Coordinate = Annotated[float, msgspec.Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]


class RleRecord(msgspec.Struct):
    size: tuple[int, int]
    counts: list[int] | str


Segmentation = list[list[Coordinate] | Coordinate] | RleRecord | None


def id_key(value: Id) -> int | float | str:
    """One key for 7, 7.0 and "7"."""
    if isinstance(value, str) and re.fullmatch(r"-?\d{1,40}", value):
        return int(value)
    return value


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape, strict=False)


def decode[T](data: bytes | msgspec.Raw, shape: type[T], where: str) -> T:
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
    """What is wrong with text that is not JSON, from msgspec's `error`."""
    if b"\0" in data[:4]:  # UTF-16 or UTF-32
        return "this is not UTF-8 text. If it is the right file, save it as UTF-8."
    place = re.search(r"\(byte (\d+)\)", error)
    if not place:
        return "the JSON ends early, so the file is empty or cut short. Export or copy it again."
    offset = int(place[1])
    line = data.count(b"\n", 0, offset) + 1
    quoted = data[max(0, offset - QUOTED_BEFORE) : offset + QUOTED_AFTER]
    near = " ".join(quoted.decode(errors="replace").split())
    token = data[max(0, offset - 1) : offset + len("-Infinity")]
    if re.search(rb"NaN|Infinity", token):
        return f"line {line} has a number that is NaN or infinite, in: {near}. Correct or remove that item."
    _, _, cause = error.partition(": ")
    return f"line {line} is not valid JSON ({cause or error}), in: {near}"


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
    if len(segmentation) == 1:
        ring = segmentation[0]
        if type(ring) is list and len(ring) >= MIN_RING_LENGTH and len(ring) % 2 == 0 and ring[:2] != ring[-2:]:
            return segmentation, []  # the usual object, which needs nothing
    nested, repairs = _as_list_of_rings(segmentation)
    rings = []
    for ring in nested:
        if len(ring) % 2:
            raise ValueError(f"a polygon has {len(ring)} numbers, which are not pairs. Correct or remove it")
        if len(ring) > 2 and ring[:2] == ring[-2:]:
            ring = ring[:-2]
            repairs.append("closed rings, whose repeated vertex was dropped")
        if len(ring) >= MIN_RING_LENGTH:
            rings.append(ring)
        elif ring:
            repairs.append("polygon parts of under three points, dropped")
    return rings, repairs


def _as_list_of_rings(segmentation: list[Any]) -> tuple[list[list[float]], list[str]]:
    """Some tools write one ring as [x0, y0, ...], or as [[x0, y0], ...]."""
    if segmentation and all(type(part) is float for part in segmentation):
        return [segmentation], ["polygons that were not nested in a list"]
    if any(type(part) is float for part in segmentation):
        raise ValueError("its segmentation mixes numbers and lists. Write it as [[x0, y0, x1, y1, ...], ...]")
    if len(segmentation) > 2 and all(len(part) == 2 for part in segmentation):
        ring = [value for point in segmentation for value in point]
        return [ring], ["polygons that were lists of points"]
    return segmentation, []
