"""The batched step against MMDetection's own. These run on a GPU where there is one."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from mmdet.models.task_modules import AssignResult, MaxIoUAssigner, RandomSampler
from mmdet.models.task_modules.prior_generators import anchor_inside_flags
from mmdet.structures.mask import PolygonMasks, mask_target
from mmengine import ConfigDict
from mmengine.dataset import pseudo_collate
from mmengine.structures import InstanceData
from scipy.stats import chi2_contingency

from noisekit.data.image_files import Split
from noisekit.data.polygons import Polygons
from noisekit.trainers.mmdet.configs import merged
from noisekit.trainers.mmdet.fast.rcnn import proposals, roi_stage, targets
from noisekit.trainers.mmdet.fast.rcnn.batch import Truth, normalised, truth_of
from noisekit.trainers.mmdet.fast.rcnn.coverage import covers
from noisekit.trainers.mmdet.fast.rcnn.step import BatchedStep
from noisekit.trainers.mmdet.recipes import RECIPES
from noisekit.trainers.mmdet.samples import Samples
from noisekit.trainers.mmdet.steps import StockStep
from noisekit.trainers.mmdet.user_config import read_config
from tests.support.training import DEVICE, recipe_of, twins

pytestmark = pytest.mark.usefixtures("exact_arithmetic")


def random_boxes(count, side=100):
    """On whole pixels, so that many overlaps are equal."""
    corner = torch.randint(side, (count, 2))
    return torch.cat([corner, corner + torch.randint(1, 40, (count, 2))], dim=1).float()


def padded_truth(objects):
    most = max(1, *map(len, objects))
    boxes, numbers = torch.zeros(len(objects), most, 4), torch.full((len(objects), most), -1, dtype=torch.int32)
    for image, each in enumerate(objects):
        boxes[image, : len(each)] = each
        numbers[image, : len(each)] = torch.arange(1, len(each) + 1)
    return Truth(boxes.to(DEVICE), numbers.to(DEVICE), None, None)


def stock_assigned(assigner, boxes, objects):
    truth = InstanceData(bboxes=objects, labels=torch.zeros(len(objects), dtype=torch.long, device=objects.device))
    return assigner.assign(InstanceData(priors=boxes), truth).gt_inds


@pytest.mark.parametrize("pairs", [1, 5_000, 2**25], ids=["an object at a time", "in blocks", "at once"])
@pytest.mark.parametrize(
    "thresholds", [(0.7, 0.3, 0.3, True), (0.5, 0.5, 0.5, True), (0.6, 0.6, 0.6, False), (0.5, 0.4, 0, True)]
)
@pytest.mark.parametrize("counts", [(0, 0), (7, 0, 1), (300, 2)])
def test_the_assignments_are_the_stock_ones(monkeypatch, counts, thresholds, pairs):
    monkeypatch.setattr(targets, "CPU_PAIRS", pairs)
    monkeypatch.setattr(targets, "GPU_PAIRS", pairs)
    positive, negative, least, low_quality = thresholds
    assigner = MaxIoUAssigner(positive, negative, least, match_low_quality=low_quality)
    objects = [random_boxes(count) for count in counts]
    objects[0][-1:] = objects[0][:1]  # one that is labelled twice
    boxes = torch.stack([random_boxes(400) for _ in counts])
    boxes[0, : counts[0] // 2] = objects[0][: counts[0] // 2] + 1
    is_valid = torch.rand(len(counts), 400) > 0.2
    ours = targets.assign(assigner, boxes.mT.to(DEVICE), is_valid.to(DEVICE), padded_truth(objects)).cpu()
    assert (ours[~is_valid] == targets.IGNORED).all()
    for image, valid in enumerate(is_valid):
        assert ours[image, valid].tolist() == stock_assigned(assigner, boxes[image, valid], objects[image]).tolist()


@pytest.mark.parametrize(("positives", "negatives"), [(10, 20), (2, 20), (10, 3), (0, 20), (2, 0)])
def test_samples_are_drawn_as_the_stock_ones(positives, negatives):
    draws = 1500
    sampler = RandomSampler(num=12, pos_fraction=0.25, add_gt_as_proposals=False)
    assigned = torch.tensor([1] * positives + [0] * negatives + [-1] * 4)
    assigned = assigned[torch.randperm(len(assigned))]
    index, kinds = (each.cpu() for each in targets.sample(sampler, assigned.repeat(draws, 1).to(DEVICE)))
    assert torch.equal(kinds[kinds >= 0], assigned[index][kinds >= 0])
    ours = torch.zeros(draws, len(assigned)).scatter_add_(1, index, (kinds >= 0).float())

    stock = torch.zeros_like(ours)
    truth = InstanceData(bboxes=random_boxes(1), labels=torch.zeros(1, dtype=torch.long))
    boxes = InstanceData(priors=random_boxes(len(assigned)))
    for row in stock:
        result = sampler.sample(AssignResult(1, assigned, None, assigned), boxes, truth)
        row[result.pos_inds] = row[result.neg_inds] = 1
    assert ours.max() == 1
    for kind in (1, 0, -1):
        assert torch.equal(ours[:, assigned == kind].sum(dim=1), stock[:, assigned == kind].sum(dim=1))
    # How often each box is drawn, and each with its neighbour.
    for event in (lambda drawn: drawn, lambda drawn: drawn[:, 1:] * drawn[:, :-1]):
        table = torch.stack([event(ours).sum(dim=0), event(stock).sum(dim=0)])
        if table.any():
            assert chi2_contingency(table[:, table.sum(dim=0) > 0].numpy()).pvalue > 0.001


def crowded(split, counts):
    """The first images, with so many objects each."""
    random = np.random.default_rng(0)
    total = sum(counts)
    corners, sides = random.uniform(0, 150, (total, 2)), random.uniform(8, 100, (total, 2))
    triangles = [[[x, y, x + w, y + h / 3, x + w / 2, y + h]] for (x, y), (w, h) in zip(corners, sides, strict=True)]
    labels = replace(
        split.labels.take(np.zeros(total, int)),
        image=np.repeat(np.arange(len(counts)), counts),
        label=random.integers(3, size=total),
        boxes=np.hstack([corners, sides]),
        polygons=Polygons.from_lists(triangles),
    )
    return Split(labels, split.images)


def unequal_samples(split, recipe):
    """Two images that need padding of their own, and more from each other."""
    samples = []
    for image, scale in enumerate([(120, 70), (90, 100)]):
        pipeline = [{"type": "Resize", "scale": {"$tuple": list(scale)}}, *recipe.train_pipeline[1:]]
        samples.append(Samples(split, pipeline, recipe.masks)[image, image])
    return samples


@pytest.mark.parametrize("border", [-1, 0, 5])
def test_the_input_and_each_anchors_assignment_are_the_stock_ones(shapes, border):
    recipe = recipe_of("tiny")
    config = merged(recipe.model, {"train_cfg": {"rpn": {"allowed_border": border}}})
    stock, ours = twins(config)
    samples = unequal_samples(crowded(shapes, (30, 5)), recipe)
    samples[1]["inputs"] = samples[1]["inputs"] + 30.5  # as after a change of brightness
    batch = BatchedStep(ours).collate(samples)
    given = stock.data_preprocessor(pseudo_collate(samples), training=True)
    assert torch.equal(normalised(batch, ours.data_preprocessor, DEVICE), given["inputs"])

    pyramid = ours.extract_feat(given["inputs"])
    assigned = ours.rpn_head.assigned(ours.rpn_head.grid(pyramid), truth_of(batch, 32, DEVICE))
    metas = [sample.metainfo for sample in given["data_samples"]]
    anchors, flags = stock.rpn_head.get_anchors([level.shape[2:] for level in pyramid], metas, DEVICE)
    for image, sample in enumerate(given["data_samples"]):
        flat = torch.cat(anchors[image])
        inside = anchor_inside_flags(flat, torch.cat(flags[image]), sample.img_shape, border)
        expected = stock_assigned(stock.rpn_head.assigner, flat[inside], sample.gt_instances.bboxes)
        assert assigned[image, inside].tolist() == expected.tolist() and expected.max() > 0
        assert not inside.all() and (assigned[image, ~inside] == targets.IGNORED).all()


@pytest.mark.parametrize("nms_boxes", [1, 256, 20_000])
@pytest.mark.parametrize(("most", "least_side"), [(50, 0), (1000, 12)])
def test_the_proposals_are_the_stock_ones(shapes, monkeypatch, nms_boxes, most, least_side):
    monkeypatch.setattr(proposals, "CPU_NMS_BOXES", nms_boxes)
    monkeypatch.setattr(proposals, "GPU_NMS_BOXES", nms_boxes)
    recipe = recipe_of("tiny")
    stock, ours = twins(merged(recipe.model, {"test_cfg": {"rpn": {"max_per_img": most, "min_bbox_size": least_side}}}))
    samples = stock.data_preprocessor(pseudo_collate(unequal_samples(shapes, recipe)))["data_samples"]
    pyramid = tuple(20 * torch.randn(2, 64, side, side, device=DEVICE) for side in (32, 16, 8, 4, 2))
    with torch.no_grad():
        found = [model.rpn_head.predict(pyramid, samples) for model in (ours, stock)]
    for mine, theirs in zip(*found, strict=True):
        assert 50 <= len(theirs) < 300
        torch.testing.assert_close(mine.bboxes, theirs.bboxes, atol=1e-3, rtol=0)


def test_mask_targets_are_the_stock_ones():
    random = np.random.default_rng(0)
    objects = [[random.uniform(0, 100, 2 * random.integers(3, 9)) for _ in range(1 + n % 3)] for n in range(10)]
    chosen, boxes = torch.randint(10, (60,)), random_boxes(60, side=60) + torch.rand(60, 4) / 2
    boxes[0, 2:] = boxes[0, :2] + 0.3
    stock = mask_target([boxes], [chosen], [PolygonMasks(objects, 100, 100)], ConfigDict(mask_size=28))
    outlines = Polygons.from_lists([[ring.tolist() for ring in rings] for rings in objects])
    ours = roi_stage.mask_targets(outlines.take(chosen.numpy()), boxes.numpy(), 28)
    assert 0.1 < stock.mean() < 0.9 and (ours == stock.numpy()).all()


class Replaying(RandomSampler):
    """Draws the boxes that the batched step drew, once it has checked that it could have drawn them itself."""

    def __init__(self, stock, drawn):
        super().__init__(stock.num, stock.pos_fraction, add_gt_as_proposals=stock.add_gt_as_proposals)
        self.drawn = iter(drawn)

    def _sample_pos(self, result, wanted, bboxes, **_):
        self.boxes, self.assigned = next(self.drawn)
        return self._nearest(self.assigned > 0, result.gt_inds > 0, wanted, bboxes)

    def _sample_neg(self, result, wanted, bboxes, **_):
        return self._nearest(self.assigned == 0, result.gt_inds == 0, wanted, bboxes)

    def _nearest(self, chosen, allowed, wanted, boxes):
        assert chosen.sum() == min(wanted, allowed.sum())
        rows, free = [], allowed.clone()
        for box in self.boxes[chosen]:
            gap, row = (boxes - box).abs().amax(dim=1).masked_fill(~free, torch.inf).min(dim=0)
            assert gap < 0.01
            free[row] = False
            rows.append(int(row))
        return torch.tensor(rows, dtype=torch.long, device=boxes.device)


def with_masks_in_each_stage():
    config = recipe_of("tiny-cascade").model
    masks = {key: value for key, value in recipe_of("tiny").model["roi_head"].items() if key.startswith("mask_")}
    stages = [stage | {"mask_size": 28} for stage in config["train_cfg"]["rcnn"]]
    return merged(config, {"roi_head": masks, "train_cfg": {"rcnn": stages}, "data_preprocessor": {"pad_mask": True}})


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        *[("tiny", counts) for counts in [(4, 9), (0, 3), (0, 0), (300, 1)]],
        *[("tiny-cascade", counts) for counts in [(4, 9), (0, 0), (0, 300)]],
        ("cascade with masks", (4, 9)),
        ("standard", (4, 9)),
        ("paper", (4, 9)),
    ],
)
def test_the_same_samples_give_the_stock_losses_and_gradients(shapes, monkeypatch, name, counts):
    recipe = recipe_of(name if name in RECIPES else "tiny")
    config = copy.deepcopy(recipe.model) if name in RECIPES else with_masks_in_each_stage()
    if name in ("standard", "paper"):
        config["train_cfg"]["rcnn"]["sampler"]["num"] = 24
    stock, ours = twins(config)
    step = BatchedStep(ours.train())
    samples = unequal_samples(crowded(shapes, counts), recipe)

    anchors, rois = [], []
    for owner, method, seen in ((targets, "sample", anchors), (roi_stage.Stage, "sample", rois)):
        monkeypatch.setattr(owner, method, noting(getattr(owner, method), seen))
    losses = step.losses(step.collate(samples))
    sum(losses.values()).backward()

    all_anchors = torch.cat(
        stock.rpn_head.prior_generator.grid_priors([(s, s) for s in (32, 16, 8, 4, 2)], device=DEVICE)
    )
    drawn = zip(all_anchors[anchors[0].chosen], anchors[0].assigned, strict=True)
    stock.rpn_head.sampler = Replaying(stock.rpn_head.sampler, drawn)
    samplers = [
        Replaying(stage.sampler, zip(each.boxes, each.assigned, strict=True))
        for stage, each in zip(step.stages, rois, strict=True)
    ]
    stock.roi_head.bbox_sampler = samplers if "cascade" in name else samplers[0]
    expected = StockStep(stock.train()).losses(pseudo_collate(samples))
    sum(expected.values()).backward()

    assert as_numbers(losses) == pytest.approx(as_numbers(expected), rel=1e-4)
    for (key, mine), theirs in zip(ours.named_parameters(), stock.parameters(), strict=True):
        assert (mine.grad is None) == (theirs.grad is None), key
        if theirs.grad is not None:
            # A ReLU that lies within rounding of zero may switch, so gradients are compared as wholes.
            assert (mine.grad - theirs.grad).norm() <= 0.02 * theirs.grad.norm(), key


def noting(function, results):
    def noted(*arguments):
        results.append(function(*arguments))
        return results[-1]

    return noted


def as_numbers(losses):
    return {name: value.item() for name, value in losses.items()}


def test_every_built_in_recipe_is_covered():
    assert all(covers(recipe.model) for recipe in RECIPES.values())


@pytest.mark.parametrize(
    "change",
    [
        {"type": "GridRCNN"},
        {"type": "CascadeRCNN", "roi_head": {"type": "CascadeRoIHead"}},  # with boxes for each class
        {"data_preprocessor": {"batch_augments": [{"type": "BatchFixedSizePad", "size": [64, 64]}]}},
        {"rpn_head": {"num_convs": 2}},
        {"rpn_head": {"loss_cls": {"use_sigmoid": False}}},
        {"rpn_head": {"bbox_coder": {"target_means": [0.1, 0, 0, 0]}}},
        {"roi_head": {"bbox_head": {"reg_decoded_bbox": True, "loss_bbox": {"type": "GIoULoss"}}}},
        {"roi_head": {"bbox_roi_extractor": {"type": "GenericRoIExtractor"}}},
        {"train_cfg": {"rcnn": {"sampler": {"type": "OHEMSampler"}}}},
        {"train_cfg": {"rpn": {"sampler": {"neg_pos_ub": 5}}}},
        {"train_cfg": {"rpn": {"assigner": {"neg_iou_thr": (0.1, 0.3)}}}},
        {"train_cfg": {"rpn_proposal": {"nms_pre": -1}}},
    ],
    ids=str,
)
def test_an_option_that_it_does_not_know_keeps_the_stock_step(change):
    assert not covers(merged(RECIPES["standard"].model, change))


@pytest.mark.slow
def test_a_users_plain_faster_rcnn_is_covered():
    assert covers(read_config("mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py").model)
