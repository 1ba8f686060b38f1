"""The page of `refine apply`, and the files beside it."""

import numpy as np

from noisekit.refine.files import MOST_MOVED, Repair
from noisekit.report import gallery
from noisekit.report.gallery import Shown
from noisekit.report.html import render, short_path
from noisekit.report.tables import to_csv

BOX_COLUMNS = [f"{when}_{part}" for when in ("old", "new") for part in ("x", "y", "width", "height")]


def refined_files(repair: Repair) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    shown = [_shown(repair, row) for row in repair.furthest_first[:MOST_MOVED]]
    cells = gallery.cells("moved", shown, dict(enumerate(repair.split.images)), files)
    rows = [(move.id, move.image, move.class_name, move.iou, *move.before, *move.after) for move in repair.moves]
    return files | {
        "index.html": render("refined.html", summary=repair.summary, name=short_path(repair.file.name), cells=cells),
        "moved.csv": to_csv(("id", "image", "class_name", "iou", *BOX_COLUMNS), rows),
    }


def _shown(repair: Repair, row: int) -> Shown:
    rows = np.array([row])
    before = repair.before.take(rows).without_masks()
    after = repair.after.take(rows).without_masks()
    return Shown(after, before, f"IoU {repair.ious[row]:.2f}")
