import math

import numpy as np
import pytest
import shapely

from noisekit.noise import Draws, add_noise
from noisekit.noise.radial import Radial
from tests.support.labels import SQUARE, doughnut, iou, labels_of, pixels, rle_of


def algorithm_1(vertices, max_width, max_height, sigma, normals):
    """Agnew et al.'s Algorithm 1, line by line. `normals` gives each vertex its two N(0, 1) draws."""
    centroid = shapely.Polygon(vertices).centroid
    noised = []
    for (x, y), (for_angle, for_distance) in zip(vertices, normals, strict=False):
        xdiff, ydiff = x - centroid.x, y - centroid.y
        if xdiff >= 0 and ydiff >= 0:
            theta = abs(45 + 15 * for_angle)
        if xdiff <= 0 and ydiff >= 0:
            theta = abs(135 + 15 * for_angle)
        if xdiff <= 0 and ydiff <= 0:
            theta = abs(225 + 15 * for_angle)
        if xdiff >= 0 and ydiff <= 0:
            theta = abs(315 + 15 * for_angle)
        distance = abs(sigma * for_distance)
        x = x + distance * math.cos(math.radians(theta))
        y = y + distance * math.sin(math.radians(theta))
        if x > max_width:
            x = max_width
        if y > max_height:
            y = max_height
        if x <= 0:
            x = 0
        if y <= 0:
            y = 0
        noised += [x, y]
    return noised


def assert_follows_the_paper(labels, sigma):
    draws = Draws(7)
    noised = add_noise(Radial(sigma), labels, draws).polygons.to_lists()
    for row, rings in enumerate(labels.polygons.to_lists()):
        count = sum(map(len, rings)) // 2
        normals = iter(draws.normal("vertex", np.full(count, labels.position[row]), np.arange(count)).T)
        for ring, ours in zip(rings, noised[row], strict=True):
            expected = algorithm_1(np.reshape(ring, (-1, 2)), *labels.sizes[row], sigma, normals)
            assert ours == pytest.approx(expected, abs=0.0051)


@pytest.mark.parametrize("sigma", [0.5, 1, 5, 40])
def test_agrees_with_a_transcription_of_algorithm_1(sigma):
    on_the_axes = [50, 20, 80, 50, 50, 80, 20, 50]
    crowded_on_one_side = [10, 10, 11, 10, 12, 10, 13, 10, 14, 10, 40, 10, 90, 10, 90, 60, 10, 60]
    at_the_border = [0, 0, 100, 0, 100, 120, 0, 120]
    two_parts = [[5, 5, 25, 5, 15, 25], [70, 90, 95, 90, 95, 115, 70, 115]]
    assert_follows_the_paper(labels_of([on_the_axes], [crowded_on_one_side], [at_the_border], two_parts), sigma)


def test_agrees_with_it_on_real_polygons(real_data):
    from noisekit.data.coco import read_coco

    labels = read_coco(real_data / "coco-person" / "test.json").labels
    assert_follows_the_paper(labels, 3)


def test_a_closing_vertex_is_not_a_vertex():
    closed, open_ = (add_noise(Radial(3), labels_of([ring]), Draws(0)) for ring in (SQUARE + SQUARE[:2], SQUARE))
    assert closed.segmentations() == open_.segmentations()


def test_boxes_and_vertices_have_the_distributions_of_the_paper():
    labels = labels_of(*[[SQUARE]] * 5000, width=500, height=500)
    noised = add_noise(Radial(4), labels, Draws(1))
    half_normal_mean = math.sqrt(2 / math.pi)
    moved = noised.boxes - labels.boxes
    assert moved.mean(axis=0) == pytest.approx(np.array([-1, -1, 4, 4]) * half_normal_mean, rel=0.03)
    assert np.abs(np.corrcoef(moved.T) - np.eye(4)).max() < 0.05
    dx, dy = (noised.polygons.xy - labels.polygons.xy).T
    assert np.sqrt(np.mean(dx**2 + dy**2)) == pytest.approx(4, rel=0.02)
    angles = (np.degrees(np.arctan2(dy, dx)) % 360).reshape(-1, 4)
    assert np.median(angles, axis=0) == pytest.approx([225, 315, 45, 135], abs=1)
    assert angles[np.hypot(dx, dy)[::4] > 0.5, 0].std() == pytest.approx(15, rel=0.07)


def test_an_rle_is_traced_noised_and_keeps_its_hole():
    mask = doughnut()
    (rle,) = add_noise(Radial(2), labels_of(rle_of(mask)), Draws(0)).segmentations()
    noised = pixels(rle)
    assert 0.6 < iou(noised, mask) < 0.95
    assert not noised[50:70, 40:60].any()
