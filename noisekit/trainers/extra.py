"""The `train` extra: torch and MMDetection, which only commands that train need."""

import importlib.util
import os
import sys

from noisekit.errors import InputError
from noisekit.temporary import scratch_folder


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
