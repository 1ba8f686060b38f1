"""Pictures, and the edits that make copies of them."""

import io

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageEnhance, ImageFilter, ImageOps

SMOOTH = PIL.Image.Resampling.BICUBIC


def picture(seed, size=(320, 240)):
    """Clouds with detail at every scale, as a photograph has."""
    random = np.random.default_rng(seed)
    total = np.zeros((size[1], size[0], 3))
    for cells in (4, 9, 20, 45):
        colours = random.integers(0, 200, (cells, cells, 1)) + random.integers(0, 56, (cells, cells, 3))
        layer = PIL.Image.fromarray(colours.astype(np.uint8))
        total += np.asarray(layer.resize(size, SMOOTH)) - 128.0
    return PIL.Image.fromarray((128 + total / 2.5).clip(0, 255).astype(np.uint8))


def as_jpeg(image, quality):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return PIL.Image.open(file)


def reencoded(image, random):
    return as_jpeg(image.resize((300, 300)), 30)


def flipped(image, random):
    """Or turned by a right angle, or both."""
    return image.transpose(PIL.Image.Transpose(int(random.integers(7))))


def rotated(image, random, most=45):
    return image.rotate(random.uniform(-most, most), SMOOTH, fillcolor=str(random.choice(["black", "grey"])))


def cropped(image, random, least=0.7):
    width = random.uniform(least, 0.95)
    height = min(1, width * random.uniform(0.9, 1.1))
    left = random.uniform(0, 1 - width)
    top = random.uniform(0, 1 - height)
    return image.crop(tuple(np.array([left, top, left + width, top + height]) * np.tile(image.size, 2)))


def recoloured(image, random):
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer(image).enhance(random.uniform(0.7, 1.3))
    hue, saturation, value = image.convert("HSV").split()
    shift = int(random.integers(-18, 19))  # 25 degrees
    return PIL.Image.merge("HSV", (hue.point(lambda level: (level + shift) % 256), saturation, value)).convert("RGB")


def cut_out(image, random):
    image = image.copy()
    for corner in random.uniform(0, 0.9, (3, 2)):
        ImageDraw.Draw(image).rectangle([*corner * image.size, *(corner + 0.1) * image.size], fill="black")
    return image


def speckled(image, random):
    pixels = np.array(image.filter(ImageFilter.GaussianBlur(1.5)))
    draws = random.random(pixels.shape[:2])
    pixels[draws < 0.015] = 0
    pixels[draws > 0.985] = 255
    return PIL.Image.fromarray(pixels)


def letterboxed(image, random):
    return ImageOps.pad(image, (416, 416))


def next_frame(image, random):
    """The camera shakes, and a part of the scene moves by up to 1.5% of the image."""
    image = image.copy()
    corner = random.uniform(0.1, 0.6, 2)
    part = image.crop((*corner * image.size, *(corner + 0.3) * image.size))
    image.paste(part, ((corner + random.uniform(-0.015, 0.015, 2)) * image.size).astype(int).tolist())
    return cropped(rotated(image, random, 1), random, 0.92)


def augmented(image, random):
    image = cropped(flipped(image, random), random, 0.8).resize((416, 416))
    return as_jpeg(recoloured(rotated(image, random, 15), random), 75)


EDITS = [reencoded, flipped, rotated, cropped, recoloured, cut_out, speckled, letterboxed, next_frame, augmented]


def with_objects(background, donor, random, share):
    """What a fixed camera sees: three round objects, each about `share` of the image's width."""
    image = background.copy()
    for _ in range(3):
        side = int(share * image.width * random.uniform(0.7, 1.3))
        outline = PIL.Image.new("L", (side, side))
        ImageDraw.Draw(outline).ellipse((0, 0, side, side), fill=255)
        corner = (random.random(2) * (np.array(image.size) - side)).astype(int).tolist()
        image.paste(cropped(donor, random, 0.3).resize((side, side)), corner, outline)
    return image
