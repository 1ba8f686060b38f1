"""Under bf16, a box at x = 1101.3 would become 1104. These run on a sliver of an image, so emulated bf16 will do."""

import torch
from mmdet.structures import DetDataSample
from mmdet.structures.mask import PolygonMasks
from mmengine.structures import InstanceData

from noisekit.trainers import checkpoint
from noisekit.trainers.history import History
from noisekit.trainers.mmdet.model import build_model, build_stock
from noisekit.trainers.mmdet.steps import step_for
from tests.support.training import CPU, recipe_of

BOX = [1101.3, 3.7, 1130.9, 27.1]
SHAPE = (32, 1152)


def small_config():
    config = recipe_of("tiny").model
    config["backbone"] |= {"stem_channels": 8, "base_channels": 8}
    config["neck"]["in_channels"] = [8, 16, 32, 64]
    return config


def sample():
    left, top, right, bottom = BOX
    masks = PolygonMasks([[torch.tensor([left, top, right, top, right, bottom]).numpy()]], *SHAPE)
    truth = InstanceData(bboxes=torch.tensor([BOX]), labels=torch.tensor([1]), masks=masks)
    meta = {"img_shape": SHAPE, "pad_shape": SHAPE, "ori_shape": SHAPE, "scale_factor": (1, 1)}
    return DetDataSample(gt_instances=truth, metainfo=meta)


def watched_step(model):
    """The tensors that each kind of module was called with, and each convolution's output type."""
    seen = {"RoIAlign": [], "Loss": [], "Conv2d": []}
    for module in model.modules():
        for kind in ("RoIAlign", "Loss"):
            if type(module).__name__.endswith(kind):
                module.register_forward_pre_hook(lambda _, inputs, kind=kind: seen[kind].append(inputs))
        if isinstance(module, torch.nn.Conv2d):
            module.register_forward_hook(lambda _, inputs, output: seen["Conv2d"].append(output.dtype))
    torch.manual_seed(0)
    step = step_for(model.train(), recipe_of("tiny"))
    pixels = torch.randint(256, (3, *SHAPE), dtype=torch.uint8)
    return seen, step.losses(step.collate([{"inputs": pixels, "data_samples": sample()}]))


def reaches_roi_align(seen):
    return sum((rois[:, 1:].float() == torch.tensor(BOX)).all(dim=1).sum() for _, rois in seen["RoIAlign"])


def test_boxes_reach_roi_align_and_the_losses_in_fp32():
    targets = {}
    for precision in ("fp32", "bf16"):
        torch.manual_seed(0)
        model = build_model(small_config(), precision, CPU)
        seen, losses = watched_step(model)
        targets[precision] = seen["Loss"][1][1]  # the offsets from the sampled anchors to the box
    assert torch.bfloat16 in seen["Conv2d"] and torch.float32 not in seen["Conv2d"]
    assert model.neck.fpn_convs[0].conv.weight.is_contiguous(memory_format=torch.channels_last)
    assert reaches_roi_align(seen) == 2  # the box head's and the mask head's
    tensors = [value for inputs in seen["RoIAlign"] + seen["Loss"] for value in inputs] + list(losses.values())
    assert {value.dtype for value in tensors if value.is_floating_point()} == {torch.float32}
    assert targets["bf16"].any() and torch.equal(targets["bf16"], targets["fp32"])
    sum(losses.values()).backward()
    assert model.backbone.layer4[0].conv1.weight.grad.dtype == torch.float32


def test_plain_autocast_would_have_moved_the_box(monkeypatch):
    monkeypatch.setattr(
        "mmcv.ops.RoIAlign.forward", lambda self, x, rois: x.new_zeros(len(rois), 64, *self.output_size)
    )
    with torch.autocast("cpu", torch.bfloat16):
        seen, _ = watched_step(build_stock(small_config()))
    assert seen["RoIAlign"] and reaches_roi_align(seen) == 0


def test_predicted_boxes_are_finer_than_bf16():
    model = build_model(small_config(), "bf16", CPU).eval()
    with torch.no_grad():
        model.rpn_head.rpn_cls.weight.abs_()
        image = torch.zeros(1, 3, *SHAPE)
        image[..., 1090:] = 5 * torch.randn(3, 32, 62)
        boxes = model.predict(image, [sample()])[0].pred_instances.bboxes
    assert boxes.dtype == torch.float32
    assert (boxes[boxes > 1024] % 8 != 0).any()


def test_a_channels_last_model_resumes_exactly():
    def trained(steps, saved=None):
        torch.manual_seed(0)
        model = torch.nn.Conv2d(4, 4, 3).to(memory_format=torch.channels_last)
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        if saved:
            checkpoint.restore(saved, model, optimizer)
        for _ in range(steps):
            optimizer.zero_grad()
            model(torch.arange(100.0).view(1, 4, 5, 5).sin()).square().sum().backward()
            optimizer.step()
        return checkpoint.encode(model, optimizer, {}, History(1))

    assert trained(2, trained(2)) == trained(4) != trained(2)
