import io

import numpy as np
import PIL.Image
import pytest

from noisekit.data.annotations import ImageInfo
from noisekit.data.image_files import Header, decode_pixels, inspect, locate, needs_turn
from noisekit.errors import InputError

FILES = ["a.jpg", "sub/a.jpg", "sub/b c.jpg", "cafe\u0301.jpg", "x/twin.jpg", "y/twin.jpg"]


def encoded(image, kind, orientation=None):
    exif = PIL.Image.Exif()
    exif.update({274: orientation} if orientation else {})
    image.save(buffer := io.BytesIO(), kind, exif=exif)
    return buffer.getvalue()


def found(*names):
    return locate([ImageInfo(name, 1, 1) for name in names], FILES, "photos")


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("a.jpg", "a.jpg"),
        ("sub\\a.jpg", "sub/a.jpg"),
        ("../../a.jpg", "a.jpg"),
        ("C:\\Users\\me\\sub\\a.jpg", "sub/a.jpg"),
        ("/data/upload/a.jpg", "a.jpg"),
        ("b c.jpg", "sub/b c.jpg"),
        ("sub/b%20c.jpg", "sub/b c.jpg"),
        ("café.jpg", "cafe\u0301.jpg"),
    ],
)
def test_a_name_leads_to_its_file(name, file):
    assert found(name) == [file]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["../../etc/passwd"], "1 of 1 images are missing"),
        (["z/twin.jpg"], "missing"),
        (["twin.jpg"], "may be 'x/twin.jpg' or 'y/twin.jpg'"),
        (["one/a.jpg", "two/a.jpg"], "both lead to 'a.jpg'"),
    ],
)
def test_no_file_is_guessed(names, message):
    with pytest.raises(InputError, match=message):
        found(*names)


@pytest.mark.parametrize(
    ("mode", "kind"), [("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG"), ("P", "PNG"), ("1", "PNG")]
)
def test_every_mode_gives_three_channels(mode, kind):
    white = PIL.Image.new("RGB", (8, 6), "white").convert(mode)
    assert (decode_pixels(encoded(white, kind), turn=False) == np.full((6, 8, 3), 255)).all()


def test_sixteen_bits_are_scaled_and_not_clipped():
    deep = PIL.Image.fromarray(np.array([[0, 1000, 4000]], np.uint16))
    assert decode_pixels(encoded(deep, "PNG"), turn=False)[0, :, 1].tolist() == [0, 64, 255]


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_cut_image_is_refused(kind):
    data = encoded(PIL.Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)), kind)
    with pytest.raises(InputError, match="cut: cannot decode"):
        inspect(data[: len(data) // 2], "cut")


def test_the_stated_size_decides_an_exif_rotation():
    data = encoded(PIL.Image.new("RGB", (8, 6)), "JPEG", orientation=6)
    assert not needs_turn(ImageInfo("a", 8, 6), inspect(data, "a"), "auto", "f")
    assert needs_turn(ImageInfo("a", 6, 8), inspect(data, "a"), "auto", "f")
    assert decode_pixels(data, turn=True).shape == (8, 6, 3)
    with pytest.raises(InputError, match="listed as 9x6, but the file is 8x6"):
        needs_turn(ImageInfo("a", 9, 6), inspect(data, "a"), "auto", "f")


def test_a_half_turn_needs_the_users_word():
    image = ImageInfo("a", 8, 6)
    stored = Header(8, 6, orientation=3)
    with pytest.raises(InputError, match=r"dataset\.exif"):
        needs_turn(image, stored, "auto", "f")
    assert [needs_turn(image, stored, rule, "f") for rule in ("apply", "ignore")] == [True, False]
