from noisekit.analysis.pixels import mixed_sizes, specks
from noisekit.noise import make_noise
from tests.support.labels import document, parse


def labels_on(*sizes, side=100):
    content = document(
        *({"image_id": number, "category_id": 1, "bbox": [0, 0, side, side]} for number in range(1, len(sizes) + 1))
    )
    content["images"] = [
        {"id": number, "file_name": f"{number}.jpg", "width": width, "height": height}
        for number, (width, height) in enumerate(sizes, 1)
    ]
    return parse(content).labels


def test_pixels_of_very_different_images_are_remarked_on():
    mixed = labels_on((640, 480), (2160, 3840))
    (note,) = mixed_sizes(mixed, make_noise("uniform", 0))
    assert "from 640 to 3,840 px" in note and "6 times" in note
    assert mixed_sizes(mixed, make_noise("relative", 0)) == []
    assert mixed_sizes(labels_on((640, 480), (375, 500)), make_noise("uniform", 0)) == []


def test_objects_that_resizing_leaves_as_specks_are_remarked_on():
    labels = labels_on((7680, 4320), side=96)
    (note,) = specks(labels, (160, 160))
    assert note.startswith("100% of the objects reach the model under 8 px across (the median is 2 px)")
    assert specks(labels, (1333, 800)) == specks(labels, None) == []
