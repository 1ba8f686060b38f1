"""What is kept of an image to know its copies by: a grey thumbnail, and its most distinct keypoints.

The thumbnail is stretched to a square, so resizing an image, in proportion or not, changes nothing.
"""

import io
import zlib
from dataclasses import dataclass
from functools import cache

import msgspec
import numpy as np
import PIL.Image
from numpy.typing import NDArray
from scipy import ndimage

SIDE = 128  # px, of a thumbnail
KEYPOINTS = 48  # at most
SCALES = 1.1 * np.sqrt(2) ** np.arange(7)  # px, the blurs at which blobs and saddles are looked for
MIN_CONTRAST = 0.5  # grey levels, of a keypoint
RINGS = np.array([1.5, 3.0, 4.5, 6.0])  # the radii at which its surroundings are read, in its scales
SPOKES = 16
HARMONICS = 4
DIMENSIONS = len(RINGS) * (1 + 2 * HARMONICS)
DESCRIPTOR_NORM = 127
FLAT = 4  # grey levels: the most that padding varies
BLACK = 12
MAX_PADDING = 0.25  # of the image. A larger flat area is its background.

Grey = NDArray[np.float32]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Keypoints:
    """K keypoints. Points and directions are complex numbers, x + iy, so a product turns and scales them."""

    centres: NDArray[np.complexfloating]  # (K,)
    axes: NDArray[np.complexfloating]  # (K,) as long as the scale, towards the brighter side
    mirrored: NDArray[np.bool_]  # (K,) whether the surroundings were read anticlockwise
    descriptors: NDArray[np.int8]  # (K, DIMENSIONS) the same after a turn, a flip, a zoom or a change of exposure


class Signature(msgspec.Struct, frozen=True, array_like=True):
    """About 6 KB, in the form that a store keeps."""

    jpeg: bytes
    padding_bits: bytes
    centres: bytes
    axes: bytes
    mirrored: bytes
    descriptors: bytes

    def thumbnail(self) -> Grey:
        return np.asarray(PIL.Image.open(io.BytesIO(self.jpeg), formats=["JPEG"]), np.float32)

    def padding(self) -> Mask:
        return np.unpackbits(np.frombuffer(zlib.decompress(self.padding_bits), np.uint8)).reshape(SIDE, SIDE) > 0

    def keypoints(self) -> Keypoints:
        return Keypoints(
            np.frombuffer(self.centres, "<c8"),
            np.frombuffer(self.axes, "<c8"),
            np.frombuffer(self.mirrored, np.bool_),
            np.frombuffer(self.descriptors, np.int8).reshape(-1, DIMENSIONS),
        )


def signature_of(image: PIL.Image.Image) -> Signature:
    thumbnail = image.convert("L").resize((SIDE, SIDE), PIL.Image.Resampling.BICUBIC, reducing_gap=3)
    grey = np.asarray(thumbnail, np.float32)
    padded = _padding(grey)
    keypoints = _keypoints(grey, padded)
    jpeg = io.BytesIO()
    thumbnail.save(jpeg, "JPEG", quality=88)
    return Signature(
        jpeg.getvalue(),
        zlib.compress(np.packbits(padded).tobytes()),
        keypoints.centres.astype("<c8").tobytes(),
        keypoints.axes.astype("<c8").tobytes(),
        keypoints.mirrored.tobytes(),
        keypoints.descriptors.tobytes(),
    )


@cache
def _blur_matrix(sigma: float) -> Grey:
    return ndimage.gaussian_filter1d(np.eye(SIDE, dtype=np.float32), sigma, axis=0, mode="nearest")


def blurred(grey: Grey, sigma: float) -> Grey:
    """At this size, two matrix products are several times faster than a filter."""
    matrix = _blur_matrix(sigma)
    return matrix @ grey @ matrix.T


def around(values: NDArray, operation: np.ufunc) -> NDArray:
    """The maximum, say, of each pixel's 3 x 3 neighbourhood, over the last two axes."""
    rows = values.copy()
    operation(rows[..., 1:, :], values[..., :-1, :], out=rows[..., 1:, :])
    operation(rows[..., :-1, :], values[..., 1:, :], out=rows[..., :-1, :])
    both = rows.copy()
    operation(both[..., 1:], rows[..., :-1], out=both[..., 1:])
    operation(both[..., :-1], rows[..., 1:], out=both[..., :-1])
    return both


def _padding(grey: Grey) -> Mask:
    """(SIDE, SIDE) what an augmentation may have filled in, with a margin: corners, bars, and black cut-outs."""
    flat = around(grey, np.maximum) - around(grey, np.minimum) <= FLAT
    regions, count = ndimage.label(flat)
    areas = np.bincount(regions.ravel(), minlength=count + 1)
    filled = np.zeros(count + 1, bool)
    filled[regions[[0, 0, -1, -1], [0, -1, 0, -1]]] = True
    filled[regions[grey <= BLACK]] = True
    filled &= areas <= MAX_PADDING * grey.size
    filled[0] = False
    mask = filled[regions]
    mask[[0, -1]] = True
    mask[:, [0, -1]] = True
    for _ in range(3):
        mask = around(mask, np.maximum)
    return mask


def _keypoints(grey: Grey, padded: Mask) -> Keypoints:
    stack = np.stack([blurred(grey, sigma) for sigma in SCALES])
    centres, levels = _peaks(_hessian_strength(stack), padded)
    scales = SCALES[0] * np.sqrt(2) ** levels
    spokes = np.exp(2j * np.pi * np.arange(SPOKES) / SPOKES)
    points = centres[:, None, None] + scales[:, None, None] * RINGS[:, None] * spokes  # (K, rings, spokes)
    places = [np.broadcast_to(levels[:, None, None], points.shape), points.imag, points.real]
    samples = ndimage.map_coordinates(stack, places, order=1, mode="nearest")
    spectrum = np.fft.rfft(samples - samples.mean(axis=(1, 2), keepdims=True))[..., : HARMONICS + 1]

    # Turn each to its brighter side, and mirror it to a fixed sign of its second harmonic.
    angles = -np.angle(spectrum[..., 1].sum(axis=1))
    spectrum = spectrum * np.exp(1j * angles[:, None, None] * np.arange(HARMONICS + 1))
    mirrored = spectrum[..., 2].sum(axis=1).imag < 0
    spectrum[mirrored] = spectrum[mirrored].conj()
    # Photographs have most of their energy in the low harmonics, which would drown the others.
    spectrum *= np.arange(HARMONICS + 1).clip(0.7)
    descriptors = np.concatenate([spectrum.real, spectrum.imag[..., 1:]], axis=2).reshape(-1, DIMENSIONS)
    descriptors *= DESCRIPTOR_NORM / np.linalg.norm(descriptors, axis=1, keepdims=True).clip(1e-6)
    return Keypoints(centres, scales * np.exp(1j * angles), mirrored, descriptors.round().astype(np.int8))


def _hessian_strength(stack: Grey) -> Grey:
    """(scales, SIDE, SIDE) in grey levels: high at blobs and saddles, and nothing along a straight edge."""
    twice = 2 * stack[:, 1:-1, 1:-1]
    xx = stack[:, 1:-1, 2:] + stack[:, 1:-1, :-2] - twice
    yy = stack[:, 2:, 1:-1] + stack[:, :-2, 1:-1] - twice
    across = stack[:, :, 2:] - stack[:, :, :-2]
    xy = (across[:, 2:] - across[:, :-2]) / 4
    strength = np.zeros_like(stack)
    strength[:, 1:-1, 1:-1] = np.sqrt(np.abs(xx * yy - xy * xy)) * (SCALES**2).astype(np.float32)[:, None, None]
    return strength


def _peaks(strength: Grey, padded: Mask) -> tuple[NDArray[np.complex128], NDArray[np.float64]]:
    """The centres of the strongest maxima, and their levels in SCALES, both to a fraction."""
    inner = strength[1:-1]
    is_peak = (inner >= around(inner, np.maximum)) & (inner > strength[:-2]) & (inner > strength[2:])
    peaks = np.array(np.unravel_index(np.flatnonzero(is_peak & (inner > MIN_CONTRAST) & ~padded), inner.shape))
    peaks[0] += 1  # (3, peaks) level, row, column
    # A keypoint whose surroundings are largely padding describes the augmentation, and not the photograph.
    reach = 2.5 * SCALES[peaks[0], None] * np.exp(2j * np.pi * np.arange(8) / 8)
    rows = (peaks[1, :, None] + reach.imag).round().astype(int).clip(0, SIDE - 1)
    columns = (peaks[2, :, None] + reach.real).round().astype(int).clip(0, SIDE - 1)
    peaks = peaks[:, ~padded[rows, columns].any(axis=1)]
    peaks = peaks[:, np.argsort(-strength[tuple(peaks)], kind="stable")[:KEYPOINTS]]

    exact = peaks.astype(np.float64)
    for axis, step in enumerate(np.eye(3, dtype=int)[..., None]):  # the top of a parabola through three values
        before = strength[tuple(peaks - step)]
        after = strength[tuple(peaks + step)]
        exact[axis] += (after - before) / (2 * (2 * strength[tuple(peaks)] - before - after)).clip(1e-6)
    return exact[2] + 1j * exact[1], exact[0]
