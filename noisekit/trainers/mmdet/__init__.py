"""The trainer that uses MMDetection's models: the built-in recipes, and users' own configs.

`options`, `trainer`, `recipes`, `blueprint`, `architectures` and `configs` load without torch, so that a sweep can be
planned and submitted from a machine that lacks it.
"""

import importlib.util
import pkgutil
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path


class _MmcvOps:
    """Offers `mmcv_ops` as the compiled module that mmcv-lite lacks. It is asked last, so a real one wins."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != "mmcv._ext":
            return None
        return importlib.util.spec_from_file_location(name, Path(__file__).with_name("mmcv_ops.py"))


sys.meta_path.append(_MmcvOps)
# mmengine and mmcv look for that module with a function that Python no longer has.
vars(pkgutil)["find_loader"] = importlib.util.find_spec
