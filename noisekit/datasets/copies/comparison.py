"""Whether two images show the same picture.

Matching keypoints are not enough: two photographs from one fixed camera have them too. So once the thumbnails are
aligned, they must overlap widely, share their fine detail, and have no spot where one shows what the other does not.
"""

import numpy as np
from numpy.typing import NDArray

from noisekit.datasets.copies import alignment
from noisekit.datasets.copies.signatures import Grey, Mask, Signature, around, blurred

MIN_SHARED = 1000  # px of a thumbnail
MIN_OVERLAPS = (0.35, 0.65)  # the shares of the wider and of the narrower view that both show
MIN_CORRELATION = 0.78  # of the detail
FAINT = 1.5  # grey levels: detail below this is mostly the codec's
CHANGE = 0.4  # of the image's standard deviation: a pixel that is off by more has changed
MAX_CHANGED = 0.001  # of the pixels
# Plain shapes correlate well by chance. So below this correlation, the shading must agree as well.
SURE_CORRELATION = 0.88
SHADE = 0.1  # as CHANGE
MAX_SHADED = 0.04  # of the pixels


def is_copy(first: Signature, second: Signature) -> bool:
    affine = alignment.by_keypoints(first.keypoints(), second.keypoints())
    if affine is None:
        return False
    content = ~first.padding()
    second_content = ~second.padding()
    shared = content & alignment.warped(second_content, affine)
    if shared.sum() < MIN_SHARED:
        return False
    grey = first.thumbnail()
    second_grey = second.thumbnail()
    affine = alignment.by_pixels(grey, second_grey, shared, affine)

    shared = content & alignment.warped(second_content, affine)
    zoom = abs(np.linalg.det(affine[:, :2]))
    overlaps = np.sort([shared.sum() / content.sum(), shared.sum() * zoom / second_content.sum()])
    if shared.sum() < MIN_SHARED or (overlaps < MIN_OVERLAPS).any():
        return False
    pair = _blurred_within(np.stack([grey, alignment.warped(second_grey, affine)]), shared, 0.8)
    # Either image may be the one that a tone curve turns into the other, since highlights that burnt out are lost.
    gaps = np.stack([_gaps(pair[0], pair[1], shared), _gaps(pair[1], pair[0], shared)])
    if (gaps > CHANGE).sum(axis=1).min() > MAX_CHANGED * gaps.shape[1]:
        return False
    shading_agrees = (gaps > SHADE).sum(axis=1).min() <= MAX_SHADED * gaps.shape[1]
    return _correlation(pair, shared) >= (MIN_CORRELATION if shading_agrees else SURE_CORRELATION)


def _blurred_within(pair: Grey, shared: Mask, sigma: float) -> Grey:
    """(2, SIDE, SIDE) blurred as if nothing lay outside `shared`."""
    weights = shared.astype(np.float32)
    return blurred(pair * weights, sigma) / (blurred(weights, sigma) + 1e-6)


def _correlation(pair: Grey, shared: Mask) -> float:
    """Of the detail, at equal local contrast, so that one strong outline does not outweigh all the texture."""
    detail = pair - _blurred_within(pair, shared, 2.5)
    detail /= np.sqrt(_blurred_within(detail**2, shared, 4.0) + FAINT**2)
    first = detail[0][shared]
    second = detail[1][shared]
    return float(first @ second / np.sqrt((first @ first) * (second @ second) + 1e-9))


def _gaps(source: Grey, target: Grey, shared: Mask) -> NDArray[np.float64]:
    """How far each pixel of `target` is from `source` under the best tone curve, in its standard deviations."""
    inner = around(around(shared, np.minimum), np.minimum)
    tones = source.astype(np.float64) / 128 - 1
    design = np.vander(tones[shared], 4)
    curve = np.linalg.lstsq(design.T @ design, design.T @ target[shared])[0]
    expected = np.polyval(curve, tones[inner])
    # Things may move by two pixels, as from one frame of a video to the next.
    lowest = around(around(target, np.minimum), np.minimum)[inner]
    highest = around(around(target, np.maximum), np.maximum)[inner]
    return np.maximum(lowest - expected, expected - highest) / max(target[shared].std(), 1)
