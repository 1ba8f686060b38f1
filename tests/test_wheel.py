import zipfile

from tests.support.wheel import build_wheel


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    wheel = build_wheel(tmp_path)
    expected = {
        f"{installed}/{path.relative_to(tmp_path / folder)}"
        for folder, installed in (("noisekit", "noisekit"), ("pipelines", "noisekit/pipelines"))
        for path in (tmp_path / folder).rglob("*")
        if path.is_file()
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("noisekit/")} == expected
