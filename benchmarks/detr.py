"""A full-size detector's results on real test labels: DETR-R50 on 206 of COCO's validation images."""

from benchmarks.measure import DATA

TRUTH = DATA / "coco-sample/annotations/instances_val2017.json"
RESULTS = DATA / "detr/coco-sample-val.json"
