# Agnew et al. (2023): radial noise on Cityscapes. `noisekit data cityscapes` builds the dataset.
name: cityscapes-radial
dataset: cityscapes
noise: radial
levels: [0, 1, 2, 3, 4, 5]
recipe: {name: paper, score_epoch: 65}
paper: cityscapes
