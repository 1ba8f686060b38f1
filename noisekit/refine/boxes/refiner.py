"""A trained refiner: its file, and what it does to labels."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from noisekit.data.annotations import Annotations, clip_boxes, corners, from_corners
from noisekit.data.image_files import Split
from noisekit.data.polygons import Floats, Ints
from noisekit.errors import DivergedError, InputError, require_format
from noisekit.progress import SILENT, Progress
from noisekit.refine.boxes import weighing
from noisekit.refine.boxes.edge_net import EdgeNet
from noisekit.refine.boxes.llrn import Llrn
from noisekit.refine.boxes.network import GRID, MAX_OFFSET, MIRRORED_EDGES, Look, Network, Scene, moved, resample, sides
from noisekit.refine.boxes.recipes import RefinerRecipe
from noisekit.refine.boxes.scenes import batch_of, scene_rows, scenes_of
from noisekit.refine.contract import Refined, Refiner
from noisekit.refine.eligible import on_border, refinable
from noisekit.trainers import Precision, checkpoint
from noisekit.trainers.device import current_device
from noisekit.trainers.memory import with_room

FORMAT = 1
NETWORKS: dict[str, type[Network]] = {"tiny": EdgeNet, "paper": Llrn}
# A batch, when refining: of scenes that hold one box, or of whole images.
BOXES_A_BATCH = 32
IMAGES_A_BATCH = 2
MIN_LOGIT = -1e4  # which float16 can hold


class Examined(NamedTuple):
    """A `Look` at N boxes, after all passes."""

    offsets: Floats  # (N, 4) the network's own
    logits: NDArray[np.float16]  # (N, 4, len(GRID)) the logarithm of its evidence


class _Card(msgspec.Struct):
    recipe: dict
    calibration: weighing.Calibration


class _Versioned(msgspec.Struct):
    format: int


def build_network(recipe: RefinerRecipe, precision: Precision) -> Network:
    return _on_device(NETWORKS[recipe.name](precision))


def _on_device(network: Network) -> Network:
    with_room(lambda: network.to(current_device()))
    return torch.nn.Module.to(network, memory_format=torch.channels_last)


@dataclass(frozen=True)
class BoxRefiner(Refiner):
    recipe: RefinerRecipe
    network: Network
    calibration: weighing.Calibration

    def encode(self) -> bytes:
        card = {"format": FORMAT, "recipe": self.recipe.model_dump(), "calibration": self.calibration}
        return safetensors.torch.save(checkpoint.copy_weights(self.network) | {"card": checkpoint.as_tensor(card)})

    @classmethod
    def decode(cls, data: bytes, where: str, precision: Precision) -> BoxRefiner:
        try:
            tensors = safetensors.torch.load(data)
            text = tensors.pop("card").numpy().tobytes()
            require_format(msgspec.json.decode(text, type=_Versioned).format, FORMAT, where)
            card = msgspec.json.decode(text, type=_Card)
            recipe = RefinerRecipe.model_validate(card.recipe)
            network = NETWORKS[recipe.name](precision)
            network.load_state_dict(tensors)
        except safetensors.SafetensorError, KeyError, ValueError, RuntimeError:
            raise InputError(
                f"{where} is not a whole refiner. Give the file that `noisekit refine train` wrote."
            ) from None
        return cls(recipe, _on_device(network), card.calibration)  # what fails there is no fault of the file

    def refine(self, split: Split, *, weigh: bool = True, progress: Progress = SILENT) -> Refined:
        """Without `weigh`, every box goes where the network puts it, as in the paper."""
        labels = split.labels
        rows = np.flatnonzero(refinable(labels))
        offsets, logits = self.examine(split, rows, lambda done: progress.update("refine", done, len(rows)))
        at_border = on_border(labels)[rows]
        shares = weighing.fit_shares(logits, at_border, self.calibration)
        if weigh:
            offsets = weighing.weigh(logits, at_border, self.calibration, shares)
        return Refined(_moved_boxes(labels, rows, offsets), weighing.mean_strength(shares))

    @torch.no_grad()
    def examine(self, split: Split, rows: Ints, on_batch: Callable[[int], None]) -> Examined:
        """`rows` are in ascending order."""
        self.network.eval()
        offsets = np.zeros((len(rows), 4))
        logits = np.zeros((len(rows), 4, len(GRID)), np.float16)
        rows_by_scene = scene_rows(self.network, split.labels, rows)
        scenes = scenes_of(self.network, split, rows_by_scene)
        batch_size = BOXES_A_BATCH if self.network.one_box_a_scene else IMAGES_A_BATCH
        done = 0
        for first in range(0, len(rows_by_scene), batch_size):
            batch_rows = np.concatenate(rows_by_scene[first : first + batch_size])
            places = np.searchsorted(rows, batch_rows)
            look = self._look_both_ways(list(islice(scenes, batch_size)))
            offsets[places] = look.offsets.cpu().numpy()
            logits[places] = look.logits.cpu().numpy()
            done += len(places)
            on_batch(done)
        if not (np.isfinite(offsets).all() and np.isfinite(logits).all()):
            raise DivergedError("The refiner diverged: its output is not finite. Train it with a lower learning rate.")
        return Examined(offsets, logits)

    def _look_both_ways(self, scenes: list[Scene]) -> Look:
        """The mean of a look at each scene and at its mirror image, unless the network is the paper's."""
        direct = self._look_in_passes(scenes)
        if self.network.learns_passes:
            return direct
        mirrored = _mirrored_back(self._look_in_passes([scene.mirrored() for scene in scenes]))
        return Look((direct.offsets + mirrored.offsets) / 2, (direct.logits + mirrored.logits) / 2)

    def _look_in_passes(self, scenes: list[Scene]) -> Look:
        """Each pass looks again, from where the last one put the box. The result is about the given box."""
        network = self.network
        grid = GRID.to(network.device)
        encoded = network.encode([scene.image for scene in scenes])
        owners, given = batch_of(network, scenes)
        candidate_edges = given[..., None] + grid * sides(given)[..., None]  # (N, 4, G) in pixels
        boxes = given
        logits_by_pass = []
        for _ in range(self.recipe.passes):
            look = network.look(encoded, owners, boxes)
            candidate_offsets = (candidate_edges - boxes[..., None]) / sides(boxes)[..., None]
            candidate_cells = (candidate_offsets - grid[0]) / weighing.STEP
            logits_by_pass.append(resample(look.logits.log_softmax(-1), candidate_cells))
            boxes = moved(boxes, look.offsets)
        logits = logits_by_pass[-1] if network.learns_passes else torch.stack(logits_by_pass).mean(0)
        return Look((boxes - given) / sides(given), logits.clamp(min=MIN_LOGIT))


def _mirrored_back(look: Look) -> Look:
    """A look at mirrored scenes, in terms of the scenes themselves."""
    offsets = look.offsets[:, MIRRORED_EDGES]
    logits = look.logits[:, MIRRORED_EDGES]
    left_and_right = slice(0, 4, 2)
    offsets[:, left_and_right] = -offsets[:, left_and_right]
    logits[:, left_and_right] = logits[:, left_and_right].flip(-1)
    return Look(offsets, logits)


def _moved_boxes(labels: Annotations, rows: Ints, offsets: Floats) -> Floats:
    """All the boxes, with those of `rows` moved by `offsets`. One that does not move is not clipped or rounded."""
    moves = offsets.any(axis=1)
    rows = rows[moves]
    offsets = offsets[moves].clip(-MAX_OFFSET, MAX_OFFSET)
    image_sizes = labels.sizes[rows]
    given = clip_boxes(labels.boxes[rows], image_sizes)
    edges = corners(given) + offsets * np.tile(given[:, 2:], 2)
    boxes = labels.boxes.copy()
    boxes[rows] = clip_boxes(from_corners(edges.round(2)), image_sizes).round(2)
    return boxes
