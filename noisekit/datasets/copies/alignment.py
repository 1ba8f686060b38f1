"""The affine map that lays one thumbnail over another: roughly by their keypoints, then exactly by their pixels."""

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from scipy import ndimage

from noisekit.data.polygons import Ints
from noisekit.datasets.copies.signatures import DESCRIPTOR_NORM, SIDE, Grey, Keypoints, Mask, blurred

MIN_COSINE = 0.7  # of two descriptors that may match
MIN_MATCHES = 6  # that agree on one map

Affine = NDArray[np.float64]  # (2, 3) from x, y, 1 in the first thumbnail to x, y in the second


def by_keypoints(first: Keypoints, second: Keypoints) -> Affine | None:
    """Each match of two keypoints implies a turn, a zoom, a shift and maybe a flip. Take what most agree on."""
    matched, partners = _mutual_matches(first, second)
    if len(matched) < MIN_MATCHES:
        return None
    flipped = first.mirrored[matched] != second.mirrored[partners]
    sources = np.where(flipped, first.centres[matched].conj(), first.centres[matched])
    targets = second.centres[partners]
    turns = second.axes[partners] / np.where(flipped, first.axes[matched].conj(), first.axes[matched])

    # (M, M) whether the match of each row predicts that of each column, with room for a shear or a stretch
    spans = turns[:, None] * (sources - sources[:, None])
    agree = np.abs(targets - targets[:, None] - spans) <= 1.5 + 0.3 * np.abs(spans)
    agree &= np.abs(turns / turns[:, None] - 1) <= 0.45
    agree &= flipped == flipped[:, None]
    inliers = agree[agree.sum(axis=1).argmax()]
    if inliers.sum() < MIN_MATCHES:
        return None
    return _fit(first, second, matched[inliers], partners[inliers])


def _mutual_matches(first: Keypoints, second: Keypoints) -> tuple[Ints, Ints]:
    """The keypoints of each image that are one another's nearest."""
    products = first.descriptors.astype(np.float32) @ second.descriptors.astype(np.float32).T
    is_best = products == products.max(axis=1, keepdims=True, initial=0)
    is_best &= products == products.max(axis=0, initial=0)
    matched, partners = np.nonzero(is_best & (products >= MIN_COSINE * DESCRIPTOR_NORM**2))
    return matched[: len(products)], partners[: len(products)]  # a regular pattern ties in thousands of ways


def _fit(first: Keypoints, second: Keypoints, matched: Ints, partners: Ints) -> Affine:
    """Least squares on the centres. The axes count too, which settles a fit to centres that lie in a line."""
    quarter_turns = np.where(first.mirrored[matched] == second.mirrored[partners], 1j, -1j)
    sources = np.concatenate([first.centres[matched], first.axes[matched], first.axes[matched] * 1j])
    targets = np.concatenate([second.centres[partners], second.axes[partners], second.axes[partners] * quarter_turns])
    is_centre = np.arange(len(sources)) < len(matched)
    design = np.column_stack([sources.real, sources.imag, is_centre])
    weighted = design.T
    for _ in range(4):  # a wrong match loses its weight
        solution = np.linalg.solve(weighted @ design, weighted @ targets)
        weighted = design.T / (1 + np.abs(design @ solution - targets) ** 2)
    return np.stack([solution.real, solution.imag])


def by_pixels(first: Grey, second: Grey, shared: Mask, affine: Affine) -> Affine:
    """Gauss-Newton steps from a rough map, with a tone curve among the unknowns. `shared` keeps off the border."""
    rows, columns = 2 * np.array(np.nonzero(shared[::2, ::2]))
    points = np.stack([columns, rows, np.ones(len(rows))])  # (3, P)
    for sigma in (2.0, 1.0):
        fixed = blurred(first, sigma)
        moving = blurred(second, sigma)
        across = (fixed[rows, columns + 1] - fixed[rows, columns - 1]) / 2
        down = (fixed[rows + 1, columns] - fixed[rows - 1, columns]) / 2
        tones = fixed[rows, columns]
        design = np.vstack([across * points, down * points, np.vander(tones / 255, 3).T])  # (9, P)
        inverse = np.linalg.pinv(design @ design.T, hermitian=True)
        for _ in range(2):
            seen = ndimage.map_coordinates(moving, (affine @ points)[::-1], order=1, mode="nearest")
            gain = np.maximum(seen.std(), 1) / np.maximum(tones.std(), 1)
            step = (inverse @ (design @ seen))[:6].reshape(2, 3) / gain
            affine = affine - affine[:, :2] @ step
    return affine


def warped(values: NDArray, affine: Affine) -> NDArray:
    """The second thumbnail, or a mask over it, in the frame of the first. What it does not cover is zero."""
    shift = affine[:, 2] + 0.5 - affine[:, :2].sum(axis=1) / 2  # Pillow counts from a pixel's corner
    coefficients = np.column_stack([affine[:, :2], shift]).ravel().tolist()
    image = PIL.Image.fromarray(values)
    return np.asarray(
        image.transform((SIDE, SIDE), PIL.Image.Transform.AFFINE, coefficients, PIL.Image.Resampling.BILINEAR)
    )
