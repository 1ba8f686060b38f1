"""A disk that really fills. It is here because these tests may mount one, in a namespace of their own."""

import os
import subprocess

import pytest

from tests.support.sweeps import noisekit_json, write_sweep


@pytest.fixture
def disk(tmp_path):
    def resize(size, *options):
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", ",".join([*options, f"size={size}"]), "tmpfs", folder], check=True
        )

    (folder := tmp_path / "disk").mkdir()
    resize("90m")  # room for the data and the backbone, and not for a checkpoint
    yield folder, lambda: resize("1g", "remount")
    subprocess.run(["umount", folder], check=True)


def test_a_full_disk_stops_a_run_with_the_cause_and_leaves_nothing_half_written(disk, tmp_path):
    (store, enlarge), sweep = disk, write_sweep(tmp_path, levels=[0])
    failed = noisekit_json("run", sweep, "--store", store, "--checkpoint-seconds", 0.2, status=1)
    assert "No space left on device" in failed["missing"][0]["reason"] and not failed["runs"]
    assert [name for _, _, names in os.walk(store / "runs") for name in names] == ["failure.json"] * 3  # it is retried
    enlarge()
    assert len(noisekit_json("run", sweep, "--store", store)["runs"]) == 1
