"""LVIS's fields in a COCO file: which classes were looked for in each image, and how frequent each class is."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec

from noisekit.data.annotations import Annotations, ImageInfo
from noisekit.data.records import Id, Record, id_key

FREQUENCIES = ("r", "c", "f")  # rare, common, frequent


class ImageFields(msgspec.Struct, gc=False, kw_only=True):
    neg_category_ids: list[Id] | None = None
    not_exhaustive_category_ids: list[Id] | None = None


def with_fields(image: ImageInfo, fields: ImageFields, class_by_id: Mapping[Id, str]) -> ImageInfo:
    """Subsets of LVIS drop categories and keep these lists, so an id that is no category's is passed over."""

    def names(ids: list[Id]) -> frozenset[str]:
        return frozenset(class_by_id[key] for key in map(id_key, ids) if key in class_by_id)

    if fields.neg_category_ids is not None:
        image = replace(image, absent=names(fields.neg_category_ids))
    if fields.not_exhaustive_category_ids:
        image = replace(image, partial=names(fields.not_exhaustive_category_ids))
    return image


def image_fields(image: ImageInfo, id_by_class: Mapping[str, int]) -> Record:
    """Nothing, for an image in which every object is labelled."""

    def ids(names: frozenset[str]) -> list[int]:
        return sorted(id_by_class[name] for name in names if name in id_by_class)

    fields = {}
    if image.absent is not None:
        fields["neg_category_ids"] = ids(image.absent)
    if image.absent is not None or image.partial:
        fields["not_exhaustive_category_ids"] = ids(image.partial)
    return fields


def category_fields(labels: Annotations, name: str) -> Record:
    return {"frequency": labels.frequencies[name]} if name in labels.frequencies else {}


def all_fields(labels: Annotations) -> Sequence[Record]:
    """What a digest of scores must cover. It is empty for labels without LVIS's fields."""
    id_by_class = {name: number for number, name in enumerate(labels.classes)}
    fields = [image_fields(image, id_by_class) for image in labels.images]
    fields += [category_fields(labels, name) for name in labels.classes]
    return fields if any(fields) else []
