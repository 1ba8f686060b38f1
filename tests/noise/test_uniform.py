import numpy as np
import pytest
import shapely
from scipy import ndimage

from noisekit.noise import Draws, add_noise
from noisekit.noise.uniform import Uniform
from tests.support.labels import SQUARE, document, doughnut, iou, labels_of, parse, pixels, rle_of

SHAPES = {
    "square": [SQUARE],
    "concave": [[15, 20, 85, 25, 50, 55, 80, 100, 20, 95]],
    "bow tie": [[20, 30, 80, 90, 80, 30, 20, 90]],
    "parts that merge": [[20, 30, 45, 30, 45, 70, 20, 70], [48, 30, 75, 30, 75, 70, 48, 70]],
    "parts that overlap": [SQUARE, [40, 50, 80, 50, 80, 90, 40, 90]],
    "a mouth that closes": [
        [10, 10, 90, 10, 90, 58, 80, 58, 80, 20, 20, 20, 20, 100, 80, 100, 80, 61, 90, 61, 90, 110, 10, 110]
    ],
    "a slit to a hole": [[10, 10, 90, 10, 90, 90, 10, 90, 10, 10, 30, 30, 30, 70, 70, 70, 70, 30, 30, 30]],
    "at the border": [[0, 0, 50, 0, 30, 40, 0, 40]],
    "rle": rle_of(doughnut()),
}


@pytest.mark.parametrize("phi", [2, 4.25, 10])
@pytest.mark.parametrize("name", SHAPES)
def test_masks_agree_with_a_pixel_dilation(name, phi):
    (grown,) = add_noise(Uniform(phi), labels_of(SHAPES[name]), Draws(0)).segmentations()
    distance = ndimage.distance_transform_edt(~pixels(SHAPES[name]))
    ours = pixels(grown)
    assert ours[distance <= phi - 0.75].all()
    assert not ours[distance > phi + 2].any()  # a sharp tip reaches past its last pixel
    assert iou(ours, distance <= phi + 0.25) > 0.95


def test_the_box_is_equation_1_and_not_the_polygons():
    labels = parse(document({"bbox": [25, 35, 10, 20]}, {"bbox": [1, 2, 97, 30]})).labels
    assert add_noise(Uniform(2.5), labels, Draws(0)).boxes.tolist() == [[22.5, 32.5, 15, 25], [0, 0, 100, 34.5]]


def test_round_joins_stay_near_the_true_arc():
    noised = add_noise(Uniform(10), labels_of([SQUARE]), Draws(0))
    outline = shapely.LinearRing(noised.polygons.xy).segmentize(0.1)
    distances = shapely.distance(shapely.points(outline.coords), shapely.box(20, 30, 60, 70))
    assert np.abs(distances - 10).max() < 0.11
    assert noised.area[0] == pytest.approx(1600 + 4 * 40 * 10 + np.pi * 100, rel=0.001)


def test_parts_that_grow_together_become_one():
    assert add_noise(Uniform(2), labels_of(SHAPES["parts that merge"]), Draws(0)).polygons.ring_counts.tolist() == [1]
