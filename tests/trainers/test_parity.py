"""Each subclass against the stock module, in values and gradients. They run on a GPU where there is one."""

from dataclasses import replace

import mmcv.ops
import numpy as np
import PIL.Image
import pytest
import torch
import torchvision
from mmcv.ops.multi_scale_deform_attn import MultiScaleDeformableAttnFunction, multi_scale_deformable_attn_pytorch
from mmengine.dataset import pseudo_collate
from mmengine.optim import build_optim_wrapper

from noisekit.data.annotations import ImageInfo
from noisekit.data.image_files import PackedImage, Split
from noisekit.trainers.mmdet import predict
from noisekit.trainers.mmdet.configs import merged
from noisekit.trainers.mmdet.fast import mask_head, pasting, winograd
from noisekit.trainers.mmdet.fast.conv import CpuConv
from noisekit.trainers.mmdet.fast.roi_align import RoIAlign
from noisekit.trainers.mmdet.model import build_model
from noisekit.trainers.mmdet.optimizer import build_optimizer
from noisekit.trainers.mmdet.samples import Samples
from noisekit.trainers.mmdet.steps import StockStep, step_for
from tests.support.labels import pixels
from tests.support.training import DEVICE, recipe_of, twins

pytestmark = pytest.mark.usefixtures("exact_arithmetic")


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


def assert_same_gradients(ours, stock):
    for mine, theirs in zip(ours.parameters(), stock.parameters(), strict=True):
        assert (mine.grad is None) == (theirs.grad is None)
        if theirs.grad is not None:
            # A ReLU that lies within rounding of zero may switch, so gradients are compared as wholes.
            assert (mine.grad - theirs.grad).norm() <= 0.02 * theirs.grad.norm()


def test_a_model_that_keeps_the_stock_step_has_the_stock_losses_and_gradients(shapes):
    recipe = recipe_of("tiny", image_size=128)
    # Proposals that differ in their last digits could sort another way, so only the best is kept.
    changes = {"rpn_proposal": {"max_per_img": 1}, "rcnn": {"sampler": {"neg_pos_ub": 3}}}
    stock, ours = twins(merged(recipe.model, {"train_cfg": changes}))
    samples = Samples(shapes, recipe.train_pipeline, recipe.masks)
    losses = []
    for model in (stock, ours):
        step = step_for(model.train(), recipe)
        assert isinstance(step, StockStep)
        batch = pseudo_collate([samples[0, 0], samples[1, 1]])
        torch.manual_seed(1)
        parts = step.losses(batch)
        sum(parts.values()).backward()
        losses.append({name: value.item() for name, value in parts.items()})
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)
    assert_same_gradients(ours, stock)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("name", ["tiny", "standard"])
def test_norms_that_are_folded_all_at_once_are_the_stock_ones(monkeypatch, name, layout):
    stock, ours = (model.train().backbone for model in twins(recipe_of(name).model))
    ours.to(memory_format=layout)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)  # as on a GPU
    images = torch.randn(2, 3, 64, 64, device=DEVICE)
    outputs = [backbone(images) for backbone in (ours, stock)]
    for mine, theirs in zip(*outputs, strict=True):
        assert_near(mine, theirs)
    weights = torch.randn_like(outputs[1][-1])
    for levels in outputs:
        levels[-1].backward(weights)
    assert_same_gradients(ours, stock)


def test_group_norm_in_bf16_is_the_stock_one_but_for_rounding(monkeypatch):
    norm = build_model(recipe_of("paper").model, "bf16", DEVICE).backbone.gn1
    for parameter in norm.parameters():
        parameter.data.uniform_(0.5, 1.5)
    features = (5 + torch.randn(2, 64, 9, 9, device=DEVICE)).bfloat16()
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    with torch.autocast(DEVICE.type, torch.bfloat16):
        ours = norm(features)
    assert ours.dtype == torch.bfloat16
    assert_near(ours, torch.group_norm(features.float(), 32, norm.weight, norm.bias), 0.01)


@pytest.mark.parametrize("at_once", [None, 7, 30], ids=["as the device likes", "in groups", "all together"])
def test_pasted_masks_are_the_stock_ones(monkeypatch, at_once):
    if at_once:
        monkeypatch.setattr(mask_head, "pasted_singly", pasting.pasted_together)
        monkeypatch.setattr(pasting, "GPU_PIXELS", at_once * 120 * 100)
    stock, ours = twins(recipe_of("tiny").model)
    corner = torch.rand(30, 2) * 40
    boxes = torch.cat([corner, (corner + torch.rand(30, 2) * 40).minimum(torch.tensor([50, 60]))], dim=1)
    boxes[0] = torch.tensor([0, 0, 50, 60])
    logits, labels = 4 * torch.randn(30, 3, 28, 28, device=DEVICE), torch.randint(3, (30,), device=DEVICE)
    logits[0], logits[6], logits[-1] = 9, -9, -9
    meta, own_boxes = {"scale_factor": (0.5, 0.5), "ori_shape": (120, 100)}, [boxes.to(DEVICE, copy=True) for _ in "ab"]
    expected, rles = (
        model.roi_head.mask_head._predict_by_feat_single(logits, own, labels, meta, model.test_cfg.rcnn, rescale=True)
        for model, own in zip((stock, ours), own_boxes, strict=True)
    )
    assert torch.equal(*own_boxes)
    assert sum((pixels(rle) != mask).sum() for rle, mask in zip(rles, expected.cpu().numpy(), strict=True)) <= 2


def test_deformable_attention_through_mmcvs_cuda_interface():
    shapes = torch.tensor([[6, 4], [3, 2]], device=DEVICE)
    sizes = [(2, 30, 2, 4), (2, 5, 2, 2, 3, 2), (2, 5, 2, 2, 3)]
    value, locations, weights = inputs = [torch.rand(size, device=DEVICE, requires_grad=True) for size in sizes]
    ours = MultiScaleDeformableAttnFunction.apply(value, shapes, shapes.new_tensor([0, 24]), locations, weights, 64)
    stock = multi_scale_deformable_attn_pytorch(value, shapes, locations, weights)
    assert_near(ours, stock)
    given = torch.randn_like(stock)
    for pair in zip(*(torch.autograd.grad(output, inputs, given) for output in (ours, stock)), strict=True):
        assert_near(*pair)


def test_merged_groups_take_the_stock_optimizers_steps():
    recipe = recipe_of("paper")
    stock, ours = twins(merged(recipe_of("tiny").model, {"neck": {"norm_cfg": {"type": "GN", "num_groups": 4}}}))
    wrappers = (
        build_optim_wrapper(stock, {"type": "OptimWrapper"} | recipe.optim_wrapper),
        build_optimizer(ours, recipe.optim_wrapper, fused=True),
    )
    for _ in range(2):
        for pair in zip(stock.parameters(), ours.parameters(), strict=True):
            pair[0].grad = torch.randn_like(pair[0])
            pair[1].grad = pair[0].grad.clone()
        for wrapper in wrappers:
            wrapper.step()
    assert len(wrappers[0].optimizer.param_groups) > 70 and len(wrappers[1].optimizer.param_groups) == 2
    torch.testing.assert_close(list(ours.parameters()), list(stock.parameters()), atol=1e-7, rtol=1e-6)


def test_an_images_predictions_do_not_depend_on_its_batch(shapes, tmp_path):
    sizes = [(64, 40), (40, 64), (64, 44), (64, 20), (64, 40)]
    files = []
    for number, size in enumerate(sizes):
        PIL.Image.fromarray(shapes.images[number].pixels()).resize(size).save(path := tmp_path / f"{number}.png")
        files.append(PackedImage(path, 0, path.stat().st_size))
    labels = replace(shapes.labels.take(np.arange(0)), images=tuple(ImageInfo("", *size) for size in sizes))
    recipe = recipe_of("tiny", image_size=64)
    model = twins(recipe.model)[1]
    batches = []
    model.backbone.register_forward_pre_hook(lambda _, inputs: batches.append(len(inputs[0])))
    together = predict.predict(model, recipe, Split(labels, files), lambda _: None)
    assert batches == [4, 1]

    def crowd_out(_, inputs):
        if len(inputs[0]) > 1:
            raise torch.OutOfMemoryError

    model.backbone.register_forward_pre_hook(crowd_out)
    singly = predict.predict(model, recipe, Split(labels, files), lambda _: None)
    assert singly.scores == pytest.approx(together.scores, abs=1e-4)
    for image in range(len(sizes)):
        alone = Split(replace(labels, images=labels.images[image : image + 1]), files[image : image + 1])
        expected = predict.predict(model, recipe, alone, lambda _: None)
        assert len(expected.boxes) > 5
        assert together.boxes[together.image == image][:5] == pytest.approx(expected.boxes[:5], abs=0.01)
