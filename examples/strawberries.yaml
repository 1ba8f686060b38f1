# Ripe strawberries: `strawberry_coco_1` from Roboflow Universe (MIT), exported as COCO into data/strawberries.
name: strawberries-uniform
dataset:
  train: {annotations: ../data/strawberries/train/_annotations.coco.json, images: ../data/strawberries/train}
  test: {annotations: ../data/strawberries/valid/_annotations.coco.json, images: ../data/strawberries/valid}
  classes: [R_strawberry]
noise: uniform
levels: [0, 2, 4, 6, 10]
seeds: [0, 1, 2]
recipe: tiny
