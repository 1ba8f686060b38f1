# Agnew et al. (2023): uniform noise on Cityscapes. `noisekit data cityscapes` builds the dataset.
name: cityscapes-uniform
dataset: cityscapes
noise: uniform
levels: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
recipe: {name: paper, score_epoch: 65}
paper: cityscapes
