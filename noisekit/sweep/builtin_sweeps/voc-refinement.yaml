# Bär et al. (2023): noisy and refined boxes on Pascal VOC 2012. `noisekit data voc2012` builds the dataset.
name: voc-refinement
dataset: voc2012
noise: relative
levels: [0, 0.1, 0.2, 0.3, 0.4, 0.5]
recipe: cascade
refine: paper
paper: voc
