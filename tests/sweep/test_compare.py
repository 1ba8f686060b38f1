import shutil
from pathlib import Path

from noisekit import api

STORED = Path(__file__).parents[1] / "stored/format-1-wide.zip"


def test_compare_says_how_sweeps_differ_and_keeps_their_caveats(tmp_path, monkeypatch):
    shutil.unpack_archive(STORED, tmp_path)
    monkeypatch.chdir(tmp_path)
    compared = api.compare(["mix", "built-in"], store="store")
    text = "\n".join(compared["warnings"])
    assert "different recipes" in text and "another amount in each noise" in text
    assert "different data" not in text
    assert "mix: One seed was run" in text and "built-in: This recipe is a small model" in text
    assert "One seed was run" in Path(compared["report"]).read_text()
