"""Training and prediction with MMDetection.

This module, `recipes`, `configs`, `architectures` and `backbones` load without torch, so that a sweep can be planned
and submitted from a machine that lacks it.
"""

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Literal

from noisekit.errors import InputError
from noisekit.temporary import scratch_folder

VERSION = 1  # raise it when the same recipe and seed give other weights: it is part of every run's digest

Precision = Literal["fp32", "bf16"]


def require_training_extra() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "torchvision", "mmdet", "safetensors"))):
        raise InputError(
            "This needs torch and MMDetection. Install noisekit again with its `train` extra: pip install '.[train]' "
            "in a clone, or pip install 'annotation-noisekit[train] @ git+URL'."
        )
    try:
        importlib.import_module("cv2")
    except ImportError as error:
        raise InputError(
            f"MMDetection's OpenCV does not load ({error}). On a machine without a display, use its other build: "
            "pip uninstall -y opencv-python && pip install --force-reinstall --no-deps opencv-python-headless"
        ) from None
    _import_yapf()


def _import_yapf() -> None:
    """mmengine imports yapf, which caches its grammar in a file that another process may read half-written.

    A process that is killed at that moment even spoils it for good. So each process gets a cache of its own.
    """
    if "yapf" in sys.modules:
        return
    shared = os.environ.get("XDG_CACHE_HOME")
    with scratch_folder() as private:
        os.environ["XDG_CACHE_HOME"] = str(private)
        try:
            importlib.import_module("yapf.yapflib.yapf_api")
        finally:
            del os.environ["XDG_CACHE_HOME"]
            if shared is not None:
                os.environ["XDG_CACHE_HOME"] = shared


class _MmcvOps:
    """Offers `mmcv_ops` as the compiled module that mmcv-lite lacks. It is asked last, so a real one wins."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != "mmcv._ext":
            return None
        return importlib.util.spec_from_file_location(name, Path(__file__).with_name("mmcv_ops.py"))


sys.meta_path.append(_MmcvOps)
