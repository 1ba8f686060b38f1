import pytest

from noisekit.data.coco import read_coco
from noisekit.data.pictures import Picture, Split
from noisekit.data.shapes import write_shapes


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    write_shapes(folder, "train", 6, seed=0)
    labels = read_coco(folder / "train.json").labels
    paths = [folder / "train" / image.file_name for image in labels.images]
    return Split(labels, [Picture(path, 0, path.stat().st_size) for path in paths])
