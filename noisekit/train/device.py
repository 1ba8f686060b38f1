"""What this machine can train on."""

import platform

import torch

from noisekit.errors import InputError
from noisekit.train import Precision


def gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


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


def require(precision: Precision) -> None:
    if precision == "bf16" and native_precision() != "bf16":
        raise InputError(f"The plan asks for bf16, which {device_name()} lacks. Set `precision` to fp32.")
