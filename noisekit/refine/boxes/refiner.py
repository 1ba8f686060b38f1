"""A trained refiner: its file, and what it does to labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import msgspec
import numpy as np
import PIL.Image
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from noisekit.data.annotations import Annotations, clip_boxes, corners, from_corners
from noisekit.data.image_files import Split
from noisekit.data.polygons import Floats, Ints
from noisekit.errors import DivergedError, InputError, require_format
from noisekit.progress import SILENT, Progress
from noisekit.refine.boxes import weighing
from noisekit.refine.boxes.edge_net import EdgeNet
from noisekit.refine.boxes.llrn import Llrn
from noisekit.refine.boxes.network import GRID, Network, Scene, moved, resample, sides
from noisekit.refine.boxes.recipes import RefinerRecipe
from noisekit.refine.contract import Refined, Refiner
from noisekit.refine.eligible import on_border, refinable
from noisekit.trainers import Precision, checkpoint
from noisekit.trainers.device import current_device

FORMAT = 1
NETWORKS: dict[str, type[Network]] = {"tiny": EdgeNet, "paper": Llrn}


class _Card(msgspec.Struct):
    recipe: dict
    calibration: weighing.Calibration


class _Versioned(msgspec.Struct):
    format: int


def build_network(recipe: RefinerRecipe, precision: Precision) -> Network:
    network = NETWORKS[recipe.name](precision).to(current_device())
    return torch.nn.Module.to(network, memory_format=torch.channels_last)


def scene_rows(network: Network, labels: Annotations, rows: Ints) -> list[Ints]:
    """`rows` by scene, in the order of their images."""
    rows = rows[np.argsort(labels.image[rows], kind="stable")]
    cuts = np.arange(1, len(rows)) if network.one_box_a_scene else np.flatnonzero(np.diff(labels.image[rows])) + 1
    return np.split(rows, cuts) if len(rows) else []


def scenes_of(network: Network, split: Split, groups: Sequence[Ints]) -> Iterator[Scene]:
    """Each image is decoded once, if its scenes follow one another."""
    labels, held, image = split.labels, None, None
    for rows in groups:
        if image is None or held != labels.image[rows[0]]:
            image = PIL.Image.fromarray(split.images[held := labels.image[rows[0]]].pixels())
        yield network.scene(image, corners(labels.boxes[rows]).clip(0, image.size * 2))


def batch_of(network: Network, scenes: Sequence[Scene]) -> tuple[Tensor, Tensor]:
    """The scene of each box, and the boxes."""
    owners = np.repeat(np.arange(len(scenes)), [len(scene.boxes) for scene in scenes])
    boxes = np.vstack([scene.boxes for scene in scenes]).astype(np.float32)
    return torch.from_numpy(owners).to(network.device), torch.from_numpy(boxes).to(network.device)


@dataclass(frozen=True)
class BoxRefiner(Refiner):
    recipe: RefinerRecipe
    network: Network
    calibration: weighing.Calibration

    def encode(self) -> bytes:
        card = {"format": FORMAT, "recipe": self.recipe.model_dump(), "calibration": self.calibration}
        return safetensors.torch.save(checkpoint.copy_weights(self.network) | {"card": checkpoint.as_tensor(card)})

    @classmethod
    def decode(cls, data: bytes, where: str, precision: Precision) -> "BoxRefiner":
        try:
            tensors = safetensors.torch.load(data)
            text = tensors.pop("card").numpy().tobytes()
            require_format(msgspec.json.decode(text, type=_Versioned).format, FORMAT, where)
            card = msgspec.json.decode(text, type=_Card)
            network = build_network(recipe := RefinerRecipe.model_validate(card.recipe), precision)
            network.load_state_dict(tensors)
        except (safetensors.SafetensorError, KeyError, ValueError, RuntimeError):
            raise InputError(
                f"{where} is not a whole refiner. Give the file that `noisekit refine train` wrote."
            ) from None
        return cls(recipe, network, card.calibration)

    def refine(self, split: Split, *, weigh: bool = True, progress: Progress = SILENT) -> Refined:
        """Without `weigh`, every box goes where the network puts it, as in the paper."""
        labels = split.labels
        rows = np.flatnonzero(refinable(labels))
        offsets, logits = self.examine(split, rows, lambda done: progress.update("refine", done, len(rows)))
        at_border = on_border(labels)[rows]
        shares = weighing.fit_shares(logits, at_border, self.calibration)
        if weigh:
            offsets = weighing.weigh(logits, at_border, self.calibration, shares)
        rows, offsets = rows[offsets.any(axis=1)], offsets[offsets.any(axis=1)]
        boxes, given = labels.boxes.copy(), clip_boxes(labels.boxes[rows], labels.sizes[rows])
        bounds = corners(given) + offsets.clip(-0.45, 0.45) * np.tile(given[:, 2:], 2)
        boxes[rows] = clip_boxes(from_corners(bounds.round(2)), labels.sizes[rows]).round(2)
        return Refined(boxes, float(shares @ [kind.strength for kind in weighing.KINDS]))

    @torch.no_grad()
    def examine(self, split: Split, rows: Ints, on_batch: Callable[[int], None]) -> tuple[Floats, NDArray[np.float16]]:
        """For some rows, in ascending order: the network's own offsets, and the logarithm of its evidence."""
        self.network.eval()
        offsets, logits = np.zeros((len(rows), 4)), np.zeros((len(rows), 4, len(GRID)), np.float16)
        groups, size = scene_rows(self.network, split.labels, rows), 32 if self.network.one_box_a_scene else 2
        scenes, done = scenes_of(self.network, split, groups), 0
        for first in range(0, len(groups), size):
            places = np.searchsorted(rows, np.concatenate(groups[first : first + size]))
            offsets[places], logits[places] = (
                each.cpu().numpy() for each in self._both_ways(list(islice(scenes, size)))
            )
            done += len(places)
            on_batch(done)
        if not (np.isfinite(offsets).all() and np.isfinite(logits).all()):
            raise DivergedError("The refiner diverged: its output is not finite. Train it with a lower learning rate.")
        return offsets, logits

    def _both_ways(self, scenes: list[Scene]) -> tuple[Tensor, Tensor]:
        """The mean of a look at each scene and at its mirror image, unless the network is the paper's."""
        offsets, logits = self._passes(scenes)
        if self.network.learns_passes:
            return offsets, logits
        others, their_logits = (each[:, [2, 1, 0, 3]] for each in self._passes([each.mirrored() for each in scenes]))
        others[:, ::2], their_logits[:, ::2] = -others[:, ::2], their_logits[:, ::2].flip(-1)
        return (offsets + others) / 2, (logits + their_logits) / 2

    def _passes(self, scenes: list[Scene]) -> tuple[Tensor, Tensor]:
        """Each pass looks again, from where the last one put the box."""
        network, grid = self.network, GRID.to(self.network.device)
        encoded, (owners, given) = network.encode([scene.image for scene in scenes]), batch_of(network, scenes)
        candidates = given[..., None] + grid * sides(given)[..., None]
        boxes, seen = given, []
        for _ in range(self.recipe.passes):
            look = network.look(encoded, owners, boxes)
            at = (candidates - boxes[..., None]) / sides(boxes)[..., None]
            seen.append(resample(look.logits.log_softmax(-1), (at - grid[0]) / weighing.STEP))
            boxes = moved(boxes, look.offsets)
        logits = seen[-1] if network.learns_passes else torch.stack(seen).mean(0)
        return (boxes - given) / sides(given), logits.clamp(min=-1e4)
