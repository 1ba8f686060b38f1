"""COCO annotation files: what other packages use of coco_reading.py and coco_writing.py."""

from noisekit.data.coco_reading import CocoFile, parse_coco, read_coco
from noisekit.data.coco_writing import Edit, Field, encode_coco, numbered, rewrite_coco

__all__ = ["CocoFile", "Edit", "Field", "encode_coco", "numbered", "parse_coco", "read_coco", "rewrite_coco"]
