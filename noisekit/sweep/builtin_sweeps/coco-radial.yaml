# Agnew et al. (2023): radial noise on the COCO subset. `noisekit data coco-subset` builds the dataset.
name: coco-radial
dataset: coco-subset
noise: radial
levels: [0, 1, 2, 3, 4, 5]
recipe: paper
paper: coco
