# Ripe strawberries: `strawberry_coco_1` from Roboflow Universe (MIT), exported as COCO into data/strawberries.
name: strawberries-refinement
dataset:
  train: {annotations: ../data/strawberries/train/_annotations.coco.json, images: ../data/strawberries/train}
  test: {annotations: ../data/strawberries/valid/_annotations.coco.json, images: ../data/strawberries/valid}
  classes: [R_strawberry]
noise: relative
levels: [0, 0.5]
seeds: [0, 1, 2]
recipe: tiny-cascade
refine: {recipe: tiny, trusted_boxes: 250}
