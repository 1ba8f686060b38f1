import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

DEFAULT = ("labels", "forecast", "staging", "gpu_counts", "training")
OTHERS = (
    "scale",
    "parity",
    "refiner",
    "forecast_error",
    "paper_forecast",
    "intervals",
    "resampling",
    "acceptance",
    "copies",
    "estimate",
)


def _isolate() -> None:
    """One thread, and no way to the user's cloud account or cluster."""
    for variable in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[variable]
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "RAYON_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    os.environ |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "KUBECONFIG"), os.devnull)
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description="Time noisekit beside its peers.")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(DEFAULT + OTHERS)}; by default {', '.join(DEFAULT)}")
    names = parser.parse_args().names or DEFAULT
    if unknown := set(names) - {*DEFAULT, *OTHERS}:
        parser.error(f"there is no benchmark {unknown.pop()}")
    _isolate()
    missed = 0
    for name in names:
        with tempfile.TemporaryDirectory(prefix="noisekit-bench-") as folder:
            for row in importlib.import_module(f"benchmarks.{name}").run(Path(folder)):
                print(row, flush=True)
                if row.met is False:
                    missed += 1
    sys.exit(f"{missed} below the floor." if missed else 0)


main()
