"""A mock GPU, which counts what a real one would be asked to do.

Its tensors claim to be on CUDA, so autocast and every branch on the device go as they would there, while the CPU does
the arithmetic. It refuses to mix devices, as CUDA does. It knows nothing of speed, streams or missing kernels.

It cannot be taken out of a process again.
"""

import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils import _foreach_utils, _pytree
from torch.utils._python_dispatch import TorchDispatchMode

GPU = torch.device("cuda:0")
aten = torch.ops.aten
COPIES = (aten._to_copy, aten.copy_)
INDEXERS = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
READS_BACK = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
LIBRARY = Path(torch.__file__).parent


@dataclass
class Counts:
    launches: int = 0  # ATen operations that run on the device. One of these may be several kernels.
    waits: Counter[str] = field(default_factory=Counter)  # by the line that makes the host wait


class MockTensor(Tensor):
    __torch_function__: Any = torch._C._disabled_torch_function_impl
    values: Any

    def __new__(cls, values: Tensor) -> MockTensor:
        layout: Any = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor: Any = Tensor._make_wrapper_subclass(cls, values.shape, dtype=values.dtype, device=GPU, **layout)
        tensor.values = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return _mode.__torch_dispatch__(operator, types, args, kwargs)

    def tolist(self) -> Any:
        return self.cpu().tolist()

    def backward(self, *_: Any, **__: Any) -> None:
        _backward(self)

    def __repr__(self, **_: Any) -> str:  # type: ignore[override]
        return f"MockTensor({self.values})"


class _Mode(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts = Counts()

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = dict(kwargs or {})
        if operator.overloadpacket is aten.is_pinned:
            return _is_pinned(args[0])
        pins = options.pop("pin_memory", False)
        operands = _tensors((args, options))
        from_gpu = any(isinstance(tensor, MockTensor) for tensor in operands)
        asked_device = options.get("device")
        to_gpu = asked_device.type == "cuda" if asked_device else from_gpu
        if not (from_gpu or to_gpu):
            result = operator(*args, **options)
            if pins:
                result.untyped_storage().is_mock_pinned = True
            return result

        if asked_device:
            options["device"] = torch.device("cpu")
        crosses = operator.overloadpacket in COPIES and (not to_gpu or not _all_on_gpu(operands))
        if crosses:
            self._count_copy(args, options, operands)
        else:
            self._count_waits(operator, args, options, operands)
        result = _computed(operator, args, options, to_gpu)
        if not (crosses or _is_free(operator)):
            self.counts.launches += 1
        return result

    def _count_copy(self, args: Any, options: Any, operands: list[Tensor]) -> None:
        is_queued = options.get("non_blocking") or args[2:] == (True,)
        if not (is_queued and all(isinstance(tensor, MockTensor) or _is_pinned(tensor) for tensor in operands)):
            self._wait()

    def _count_waits(self, operator: Any, args: Any, options: Any, operands: list[Tensor]) -> None:
        if operator.overloadpacket in INDEXERS and isinstance(args[0], MockTensor):
            indices = _tensors(args[1])
            values = _tensors(args[2:])
            is_a_fill = values and not isinstance(values[0], MockTensor) and indices[0].dtype == torch.bool
            if is_a_fill:  # ATen makes it a masked_fill
                return
            for tensor in indices + values:
                if tensor.dtype == torch.bool and any(tensor is index for index in indices):
                    self.counts.launches += 1  # it becomes `nonzero`
                    self._wait()
                elif not isinstance(tensor, MockTensor):
                    self._wait()
            return
        on_host = [tensor for tensor in operands if not isinstance(tensor, MockTensor)]
        takes_scalars = operator.overloadpacket not in (aten.cat, aten.stack)
        if len(on_host) < len(operands) and any(tensor.dim() or not takes_scalars for tensor in on_host):
            raise RuntimeError(f"{operator} was given tensors on both cuda:0 and cpu")
        reads_back = READS_BACK & set(operator.tags) and not options.get("output_size")
        if reads_back or operator.name() == "torchvision::nms":
            self._wait()

    def _wait(self) -> None:
        frame: Any = sys._getframe()
        while frame.f_code.co_filename == __file__ or Path(frame.f_code.co_filename).is_relative_to(LIBRARY):
            frame = frame.f_back
        self.counts.waits[f"{Path(frame.f_code.co_filename).name}:{frame.f_code.co_name}"] += 1


_mode = _Mode()


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in _pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def _all_on_gpu(tensors: list[Tensor]) -> bool:
    return all(isinstance(tensor, MockTensor) for tensor in tensors)


def _is_pinned(tensor: Tensor) -> bool:
    return hasattr(tensor.untyped_storage(), "is_mock_pinned")


def _is_free(operator: Any) -> bool:
    name = operator.overloadpacket.__name__
    is_view = operator.is_view or torch.Tag.inplace_view in operator.tags or name == "_unsafe_view"
    return is_view or "empty" in name or name == "_local_scalar_dense"


def _computed(operator: Any, args: Any, options: Any, to_gpu: bool) -> Any:
    plain_args, plain_options = _pytree.tree_map_only(MockTensor, lambda tensor: tensor.values, (args, options))
    result = operator(*plain_args, **plain_options)
    if torch.Tag.inplace_view in operator.tags:
        with torch._C._DisableTorchDispatch():
            args[0].data = MockTensor(result)
    written = _tensors((args, options)) if operator._schema.is_mutable else []

    def as_returned(values: Tensor) -> Tensor:
        for tensor in written:
            if values is tensor or (isinstance(tensor, MockTensor) and values is tensor.values):
                return tensor
        return MockTensor(values) if to_gpu else values

    return _pytree.tree_map_only(Tensor, as_returned, result)


@torch.no_grad()
def _backward(loss: Tensor) -> None:
    """torch's engine would ask the driver for streams. This runs the same nodes of the same graph."""
    inputs_of: dict[Any, list[Any]] = {}
    unseen = [loss.grad_fn]
    while unseen:
        node: Any = unseen.pop()
        if node not in inputs_of:
            inputs_of[node] = [earlier for earlier, _ in node.next_functions if earlier]
            unseen += inputs_of[node]

    gradients: dict[Any, dict[int, Tensor]] = defaultdict(dict, {loss.grad_fn: {0: torch.ones_like(loss)}})
    for node in reversed(list(TopologicalSorter(inputs_of).static_order())):
        given = gradients.pop(node, None)
        if not given:
            continue
        if hasattr(node, "variable"):
            node.variable.grad = _laid_out_as(given[0], node.variable)
            continue
        outputs = getattr(node, "apply", node)(*map(given.get, range(len(node._input_metadata))))
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        for (earlier, slot), gradient in zip(node.next_functions, outputs, strict=False):
            if earlier and gradient is not None:
                wanted = earlier._input_metadata[slot]
                gradient = gradient.sum_to_size(wanted.shape).to(wanted.dtype)
                so_far = gradients[earlier]
                so_far[slot] = so_far[slot] + gradient if slot in so_far else gradient


def _laid_out_as(gradient: Tensor, parameter: Tensor) -> Tensor:
    strides = zip(parameter.shape, gradient.stride(), parameter.stride(), strict=True)
    is_alike = all(size == 1 or first == second for size, first, second in strides)
    return gradient if is_alike else torch.empty_like(parameter).copy_(gradient)


def install() -> None:
    """Call it before MMDetection is imported, since mmcv asks only once whether there is a GPU."""
    import torchvision  # noqa: F401  (it must not find a GPU while it loads)

    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
    torch.__future__.set_swap_module_params_on_conversion(True)
    torch.backends.cudnn.enabled = False
    for module in (_foreach_utils, sys.modules["torch.optim.optimizer"]):
        module._foreach_supported_types.append(MockTensor)

    cuda: Any = torch.cuda
    cuda.is_available = lambda: True
    cuda.device_count = lambda: 1
    cuda.current_device = lambda: 0
    cuda.get_device_name = lambda *_: "a mock GPU"
    cuda.is_bf16_supported = lambda *_, **__: True
    cuda.is_current_stream_capturing = lambda: False
    cuda.init = cuda._lazy_init = cuda.synchronize = cuda.empty_cache = lambda *_: None
    torch.accelerator.is_available = lambda: False
    _mode.__enter__()


def take_counts() -> Counts:
    """Since the last call."""
    counts = _mode.counts
    _mode.counts = Counts()
    return counts
