"""The cluster's verbs, from the wheel and the newest packages. Use `make test-installed`."""

import json

from noisekit.sweep import starting_weights
from noisekit.sweep.schema import load_sweep
from tests.cluster.conftest import cluster  # noqa: F401
from tests.support.sweeps import write_sweep


def test_a_sweep_is_submitted_followed_and_scheduled(cluster, installed, tmp_path):  # noqa: F811
    sweep = write_sweep(tmp_path, levels=[0])
    starting_weights.stage(cluster.store, load_sweep(sweep))  # this network has no way to the model hub
    submitted = json.loads(installed("submit", "sweep.yaml", "--timeout", 400, "--json"))
    assert f"{submitted['name']}: Succeeded" in installed("status", "sweep.yaml")
    assert "uniform-0-seed-0 | box AP" in installed("logs", "sweep.yaml")
    assert len(json.loads(installed("report", "sweep.yaml", "--json"))["runs"]) == 1
    assert installed("schedule", "sweep.yaml").startswith("Scheduled small")
    installed("schedule", "sweep.yaml", "--remove")
    assert cluster.plane.get("cronworkflows")["items"] == []
