# Agnew et al. (2023): uniform noise on the COCO subset. `noisekit data coco-subset` builds the dataset.
name: coco-uniform
dataset: coco-subset
noise: uniform
levels: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
recipe: paper
paper: coco
