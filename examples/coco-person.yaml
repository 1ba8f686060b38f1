# COCO val2017 photographs of one person each (COCO Consortium, CC BY 4.0), in data/coco-person.
name: coco-person-uniform
dataset:
  train: {annotations: ../data/coco-person/train.json, images: ../data/coco-person/images}
  test: {annotations: ../data/coco-person/test.json, images: ../data/coco-person/images}
noise: uniform
levels: [0, 5, 10]
seeds: [0, 1, 2]
recipe: {name: tiny, iterations: 900}
