"""Small trees in the official layouts of the papers' datasets."""

import json
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw

from noisekit.datasets.official import COCO_CLASSES

COLOURS = {
    "road": (90, 90, 90),
    "car": (200, 40, 40),
    "person": (40, 200, 40),
    "pole": (250, 250, 0),
    "cargroup": (40, 40, 200),
}


def rectangle(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def street(shift):
    """In drawing order: a car that a person and a pole cover in part, and objects that must not count."""
    objects = [
        {"label": "road", "polygon": rectangle(0, 0, 255, 127)},
        {"label": "person", "polygon": rectangle(60, 60, 70, 70)},  # the car hides it
        {"label": "car", "polygon": rectangle(20, 40, 120, 100)},
        {"label": "person", "polygon": rectangle(100, 20, 140, 110)},
        {"label": "pole", "polygon": rectangle(50, 0, 55, 127)},
        {"label": "cargroup", "polygon": rectangle(170, 40, 220, 60)},
        {"label": "car", "polygon": rectangle(10, 10, 130, 120), "deleted": 1},
    ]
    return [each | {"polygon": [[x + shift, y] for x, y in each["polygon"]]} for each in objects]


def write_cityscapes(root, train=10, val=4):
    for number, part in enumerate(["train"] * train + ["val"] * val):
        stem, objects = f"{part}/town/town_{number:06d}_000019", street(2 * number)
        image = PIL.Image.new("RGB", (256, 128))
        for each in objects[:-1]:
            PIL.ImageDraw.Draw(image).polygon(list(map(tuple, each["polygon"])), fill=COLOURS[each["label"]])
        for folder in ("gtFine", "leftImg8bit"):
            (root / folder / stem).parent.mkdir(parents=True, exist_ok=True)
        image.save(root / f"leftImg8bit/{stem}_leftImg8bit.png")
        image.save(root / f"gtFine/{stem}_gtFine_color.png")
        frame = {"imgHeight": 128, "imgWidth": 256, "objects": objects}
        (root / f"gtFine/{stem}_gtFine_polygons.json").write_text(json.dumps(frame))
    return root


def zip_each(root, target):
    return [
        Path(shutil.make_archive(target / folder.name, "zip", root, folder.name)) for folder in sorted(root.iterdir())
    ]


def write_image(path, seed, size=(64, 48)):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(np.random.default_rng(seed).integers(0, 255, (size[1], size[0], 3), np.uint8)).save(path)


def write_coco(root):
    """Of 16 images in each part, 10 hold a wanted class; the others only a person, or a crowd of a wanted class."""
    categories = [{"id": 3 * n + 1, "name": name} for n, name in enumerate(["person", *COCO_CLASSES])]
    shape = {"bbox": [5, 5, 20, 20], "area": 400, "segmentation": [[5, 5, 25, 5, 25, 25, 5, 25]], "iscrowd": 0}
    (root / "annotations").mkdir(parents=True)
    for first, part in ((0, "train2017"), (100, "val2017")):
        images, objects = [], []
        for number in range(first, first + 16):
            images.append({"id": number, "file_name": f"{number:012d}.jpg", "width": 64, "height": 48})
            write_image(root / part / images[-1]["file_name"], number)
            objects.append(shape | {"id": len(objects), "image_id": number, "category_id": 1})
            if (own := number - first) < 13:
                category = categories[1 + own % 11]["id"]
                objects.append(
                    shape | {"id": len(objects), "image_id": number, "category_id": category, "iscrowd": int(own > 9)}
                )
        document = {"images": images, "annotations": objects, "categories": categories}
        (root / f"annotations/instances_{part}.json").write_text(json.dumps(document))
    return root


def voc_xml(name, *objects, size=(64, 48)):
    return (
        f"<annotation><filename>{name}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        + "".join(
            f"<object><name>{label}</name>{more}<bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
            "</bndbox></object>"
            for label, (x0, y0, x1, y1), more in objects
        )
        + "</annotation>"
    )
