"""Layers that a GPU replays from CUDA graphs, so that the host gives two orders where it gave several hundred."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

Tensors = tuple[Tensor, ...]
MOST_SHAPES = 128  # COCO's batches have about 36. Any further ones run without a graph.


class _Recording(NamedTuple):
    forward: torch.cuda.CUDAGraph
    backward: torch.cuda.CUDAGraph
    inputs: Tensors
    outputs: Tensors  # these also take their own gradients, which come when nothing reads them any more
    is_learnt: list[bool]  # for each output
    gradients: dict[nn.Parameter, Tensor]


class Graphed:
    """A `function` of tensors that never waits for the GPU, and the gradients of the `parameters` that only it uses.

    The first call with some shapes is a plain one, in which cuDNN makes its plans. The second is recorded. All the
    recordings work in the same memory, so a call's outputs last until its backward pass or the next call.
    """

    def __init__(self, function: Callable[..., Tensors], parameters: list[nn.Parameter]) -> None:
        self.function = function
        self.parameters = parameters
        self.most_shapes = MOST_SHAPES
        self.seen: set[Any] = set()
        self.recordings: dict[Any, _Recording] = {}
        self.buffers: dict[Any, Tensor] = {}

    def __call__(self, *inputs: Tensor) -> Tensors:
        shapes = tuple((tensor.shape, tensor.dtype) for tensor in inputs)
        if shapes not in self.recordings:
            if shapes not in self.seen or len(self.recordings) >= self.most_shapes:
                self.seen.add(shapes)
                return self.function(*inputs)
            self.recordings[shapes] = self._record(inputs)
        recording = self.recordings[shapes]
        for place, tensor in zip(recording.inputs, inputs, strict=True):
            place.copy_(tensor)
        return _Replay.apply(recording, next(iter(recording.gradients)))

    def release(self, *, for_good: bool) -> None:
        """Give the recordings' memory back."""
        self.recordings.clear()
        self.buffers.clear()
        if for_good:
            self.most_shapes = 0

    def _record(self, inputs: Tensors) -> _Recording:
        forward = torch.cuda.CUDAGraph()
        backward = torch.cuda.CUDAGraph()
        earlier = next(iter(self.recordings.values()), None)
        inputs = tuple(self._place(("input", number), tensor) for number, tensor in enumerate(inputs))
        # The loaders' thread may pin memory meanwhile, which the default mode forbids.
        with torch.cuda.graph(forward, earlier.forward.pool() if earlier else None, capture_error_mode="thread_local"):
            results = self.function(*inputs)
            outputs = tuple(self._place(("output", number), result) for number, result in enumerate(results))
            for output, result in zip(outputs, results, strict=True):
                output.copy_(result.detach())
        learnt = {result: output for result, output in zip(results, outputs, strict=True) if result.requires_grad}
        with torch.cuda.graph(backward, forward.pool(), capture_error_mode="thread_local"):
            found = torch.autograd.grad(list(learnt), self.parameters, list(learnt.values()), allow_unused=True)
            used = {key: gradient for key, gradient in zip(self.parameters, found, strict=True) if gradient is not None}
            gradients = {parameter: self._place(parameter, parameter) for parameter in used}
            torch._foreach_copy_(list(gradients.values()), list(used.values()))
        return _Recording(forward, backward, inputs, outputs, [result.requires_grad for result in results], gradients)

    def _place(self, purpose: Any, like: Tensor) -> Tensor:
        """Memory that every recording uses for this purpose, unless a later one needs more."""
        if purpose not in self.buffers or self.buffers[purpose].numel() < like.numel():
            self.buffers[purpose] = like.new_empty(like.numel())
        strides = torch.empty_like(like, device="meta").stride()
        return self.buffers[purpose].as_strided(like.shape, strides)


class _Replay(torch.autograd.Function):
    """It sets the parameters' gradients itself. It is given one of them only so that autograd calls it."""

    @staticmethod
    def forward(context: Any, recording: _Recording, parameter: nn.Parameter) -> Tensors:
        context.recording = recording
        context.set_materialize_grads(False)
        recording.forward.replay()
        outputs = tuple(output.detach() for output in recording.outputs)
        fixed = [output for output, is_learnt in zip(outputs, recording.is_learnt, strict=True) if not is_learnt]
        context.mark_non_differentiable(*fixed)
        return outputs

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> tuple[None, None]:
        recording = context.recording
        for place, gradient, is_learnt in zip(recording.outputs, gradients, recording.is_learnt, strict=True):
            if gradient is not None:
                place.copy_(gradient)
            elif is_learnt:
                place.zero_()
        recording.backward.replay()
        for parameter, gradient in recording.gradients.items():
            parameter.grad = gradient
        return None, None
