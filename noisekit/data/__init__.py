"""The annotation model, and the readers that fill it.

Coordinates are COCO's: pixels of the original image, x to the right and y down, with (0, 0) at the
top-left corner of the top-left pixel. A box is (x, y, width, height).
"""

from typing import Literal

# The keys of formats.READERS, repeated here so that the command line can list them without importing numpy.
Format = Literal["coco", "cityscapes", "voc", "yolo", "labelme"]
ExifRule = Literal["auto", "apply", "ignore"]
