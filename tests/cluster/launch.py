"""Fetches what the cluster tests need, then runs them in namespaces with no network and their own processes."""

import os
import sys

from noisekit.trainers import backbones
from noisekit.trainers.mmdet.recipes import RECIPES
from tests.cluster import parts

if __name__ == "__main__":
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    path = os.pathsep.join([*map(str, parts.folders()), os.environ["PATH"]])
    backbones.download(RECIPES["tiny"].backbone)
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    paths = [] if any(argument.startswith("tests/") for argument in sys.argv[1:]) else ["tests/cluster"]
    # A shell is the first process, since it reaps the orphans of killed pods.
    pytest = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-m", "pytest", *paths, *sys.argv[1:]]
    os.execvpe(isolated[0], [*isolated, *pytest], environment | {"PATH": path})
