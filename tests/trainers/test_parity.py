"""Each subclass against the stock module, in values and gradients. They run on a GPU where there is one."""

import copy
from types import SimpleNamespace

import mmcv.ops
import pytest
import torch
import torchvision
from mmdet.models.task_modules import BboxOverlaps2D

from noisekit.trainers.device import current_device
from noisekit.trainers.mmdet.fast import overlaps, winograd
from noisekit.trainers.mmdet.fast.conv import CpuConv
from noisekit.trainers.mmdet.fast.roi_align import RoIAlign
from noisekit.trainers.mmdet.model import build_model, build_stock
from tests.support.labels import pixels
from tests.support.training import first_batch, recipe_of

DEVICE = current_device()


@pytest.fixture(autouse=True)
def exact_arithmetic(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)


def assert_near(ours, stock, tolerance=1e-4):
    assert (ours - stock).abs().max() <= tolerance * stock.abs().max()


@pytest.mark.parametrize("layer", [RoIAlign, mmcv.ops.RoIAlign], ids=["rows", "mmcv"])
@pytest.mark.parametrize("size", [7, 14])
def test_roi_align_equals_torchvisions(layer, size):
    corner = torch.rand(60, 2) * 240 - 30
    rois = torch.cat([torch.randint(2, (60, 1)), corner, corner + torch.rand(60, 2) ** 2 * 220], dim=1)
    awkward = torch.tensor([[0, 9, 9, 9, 9], [1, 0, 0, 212, 164], [1, 300, 300, 340, 340], [0, 8, 8, 36, 36.0]])
    rois, features = torch.cat([rois, awkward]).to(DEVICE), torch.randn(2, 5, 41, 53, device=DEVICE, requires_grad=True)
    ours, stock = layer(size, 0.25)(features, rois), torchvision.ops.roi_align(features, rois, size, 0.25, 0, True)
    weights = torch.randn_like(stock)
    assert_near(ours, stock)
    assert_near(*(torch.autograd.grad(output, features, weights)[0] for output in (ours, stock)))


def test_overlaps_are_the_stock_ones(monkeypatch):
    monkeypatch.setattr(overlaps, "CPU_BLOCK", 500)
    corner = torch.rand(140, 2, device=DEVICE) * 100
    boxes = torch.cat([corner, corner + (torch.rand_like(corner) * 60).floor()], dim=1)
    assert torch.equal(overlaps.Overlaps()(boxes[:40], boxes), BboxOverlaps2D()(boxes[:40], boxes))


def test_nms_through_mmcv():
    boxes = torch.tensor([[0, 0, 10, 10], [1, 0, 11, 10], [6, 0, 16, 10.0]], device=DEVICE)
    assert mmcv.ops.nms(boxes, torch.tensor([0.5, 0.9, 0.7], device=DEVICE), 0.5)[1].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("channels", "size", "kernel", "stride"),
    [(128, (23, 26), 3, 1), (64, (5, 6), 3, 1), (64, (9, 6), 3, 2), (16, (9, 7), 1, 2), (16, (9, 7), 3, 1)],
    ids=["winograd", "patches", "strided patches", "rows", "direct"],
)
@pytest.mark.parametrize("zeros", [0, 0.9, 1], ids=["dense", "sparse", "no gradient"])
def test_each_way_of_convolving_equals_torchs(monkeypatch, channels, size, kernel, stride, zeros):
    monkeypatch.setattr(winograd, "CHUNK", 36 * 128 * 20)
    conv = CpuConv(channels, channels + 8, kernel, stride, kernel // 2).to(DEVICE)
    features = torch.randn(2, channels, *size, device=DEVICE).to(memory_format=torch.channels_last).requires_grad_()
    ours, stock = conv(features), torch.conv2d(features, conv.weight, conv.bias, stride, kernel // 2)
    weights = torch.randn_like(stock) * (torch.rand_like(stock[:, :1]) >= zeros)
    assert_near(ours, stock)
    for pair in zip(
        *(torch.autograd.grad(out.mul_(2), [features, *conv.parameters()], weights) for out in (ours, stock)),
        strict=True,
    ):
        assert_near(*pair)


def twins(config):
    stock, ours = build_stock(config).to(DEVICE), build_model(config, "fp32", DEVICE)
    for name, value in stock.state_dict().items():
        if "bn" in name and value.is_floating_point():
            value.uniform_(0.5, 0.7)  # a fresh norm is the identity, or zero, which would hide mistakes
    ours.load_state_dict(stock.state_dict())
    return stock, ours


@pytest.mark.parametrize("name", ["tiny", "standard", "paper", "tiny-cascade"])
def test_a_whole_step_has_the_stock_losses_and_gradients(shapes, name):
    recipe = recipe_of(name, image_size=128)
    stages = recipe.model["train_cfg"]["rcnn"]
    for stage in stages if isinstance(stages, list) else [stages]:
        stage["sampler"]["num"] = 16
    # Proposals that differ in their last digits could sort another way, so only the best is kept.
    recipe.model["train_cfg"]["rpn_proposal"]["max_per_img"] = 1
    batch, (stock, ours) = first_batch(shapes, recipe), twins(recipe.model)
    losses = []
    for model in (stock, ours):
        torch.manual_seed(1)
        total, parts = model.train().parse_losses(
            model(**model.data_preprocessor(copy.deepcopy(batch), True), mode="loss")
        )
        total.backward()
        losses.append({name: value.item() for name, value in parts.items()})
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)
    for mine, theirs in zip(ours.parameters(), stock.parameters(), strict=True):
        assert mine.requires_grad == theirs.requires_grad
        if theirs.requires_grad:
            # A ReLU that lies within rounding of zero may switch, so gradients are compared as wholes.
            assert (mine.grad - theirs.grad).norm() <= 0.02 * theirs.grad.norm()


def test_pasted_masks_are_the_stock_ones():
    stock, ours = twins(recipe_of("tiny").model)
    corner = torch.rand(30, 2) * 40
    boxes = torch.cat([corner, (corner + torch.rand(30, 2) * 40).minimum(torch.tensor([50, 60]))], dim=1)
    boxes[0] = torch.tensor([0, 0, 50, 60])
    logits, labels = 4 * torch.randn(30, 3, 28, 28, device=DEVICE), torch.randint(3, (30,), device=DEVICE)
    logits[0] = 9
    meta, own_boxes = {"scale_factor": (0.5, 0.5), "ori_shape": (120, 100)}, [boxes.to(DEVICE, copy=True) for _ in "ab"]
    expected, rles = (
        model.roi_head.mask_head._predict_by_feat_single(logits, own, labels, meta, model.test_cfg.rcnn, rescale=True)
        for model, own in zip((stock, ours), own_boxes, strict=True)
    )
    assert torch.equal(*own_boxes)
    assert sum((pixels(rle) != mask).sum() for rle, mask in zip(rles, expected.cpu().numpy(), strict=True)) <= 2


def test_mask_targets_are_the_stock_ones(shapes):
    recipe = recipe_of("tiny")
    truth = [sample.gt_instances for sample in first_batch(shapes, recipe)["data_samples"]]
    sampled = []
    for each in truth:
        own = torch.randint(len(each), (40,))
        rois = each.bboxes.tensor[own] + 4 * torch.randn(40, 4)
        sampled.append(SimpleNamespace(pos_priors=rois.to(DEVICE), pos_assigned_gt_inds=own))
    ours, stock = (
        model.roi_head.mask_head.get_targets(sampled, truth, model.train_cfg.rcnn)
        for model in twins(recipe.model)[::-1]
    )
    assert 0.2 < stock.mean() < 0.9 and torch.equal(ours, stock)
