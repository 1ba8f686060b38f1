"""What this machine can train on."""

import ctypes
import os
import platform
from pathlib import Path

import cv2
import torch

from noisekit import limits
from noisekit.errors import BadDeviceError, InputError
from noisekit.trainers import Precision

# From malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


def gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def gpu_ids() -> list[str]:
    """For each usable GPU, the value of CUDA_VISIBLE_DEVICES that selects it alone."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not visible:
        return [str(index) for index in range(gpu_count())]
    ids = visible.split(",")
    return [ids[index].strip() for index in range(gpu_count())]


def current_device() -> torch.device:
    return torch.device("cuda" if gpu_count() else "cpu")


def native_precision() -> Precision:
    """bf16 only where the hardware has it: emulated, it is ten times slower than fp32."""
    if gpu_count():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return "bf16" if native else "fp32"


def device_name() -> str:
    if gpu_count():
        return torch.cuda.get_device_name()
    return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())


def gpu_fault() -> str | None:
    """Why no GPU can be used, if none can. One that torch has no kernels for shows that only when it is tried."""
    try:
        torch.cuda.init()
        torch.ones(1, device="cuda").add(1).item()
    except (AssertionError, RuntimeError) as error:  # the first is from a torch that was built without CUDA
        return str(error).strip().partition("\n")[0]
    return None


def has_idle_gpu() -> bool:
    """Whether the machine has an NVIDIA GPU that the user has not hidden."""
    return "CUDA_VISIBLE_DEVICES" not in os.environ and any(Path("/dev").glob("nvidia[0-9]*"))


def uses_tf32() -> bool:
    return bool(gpu_count()) and torch.backends.cudnn.allow_tf32


def prepare(precision: Precision, threads: int | None, *, needs_gpu: bool = False) -> None:
    """Set this process up for training, or refuse if it cannot do as the plan says.

    Where a scheduler gave it a GPU, what is wrong with that is the machine's fault, and another may do better.
    """
    if (needs_gpu or gpu_count()) and (fault := gpu_fault()):
        raise BadDeviceError(f"This run was given a GPU, and cannot use it: {fault}")
    if precision == "bf16" and native_precision() != "bf16":
        lack = f"The plan asks for bf16, which {device_name()} lacks."
        if needs_gpu:
            raise BadDeviceError(f"{lack} Keep the runs to other kinds of GPU, or set `precision` to fp32.")
        raise InputError(f"{lack} Set `precision` to fp32 for such a device.")
    # From Ampere on, cuDNN would round the inputs of an fp32 convolution to 10 bits.
    torch.backends.cudnn.allow_tf32 = precision != "fp32"
    threads = threads or limits.asked_threads() or limits.cores()
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    _keep_freed_memory()


def resume_threads(earlier: int) -> None:
    """Sums are taken in an order that depends on the threads, so a resumed run keeps their number if it may."""
    if current_device().type == "cpu":
        torch.set_num_threads(min(earlier, torch.get_num_threads()))


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, so that each step would fault all of its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)
