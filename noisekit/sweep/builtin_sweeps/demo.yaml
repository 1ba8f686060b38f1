# A real sweep on generated shapes, in a few minutes on two cores.
name: demo
dataset: shapes
noise: uniform
levels: [0, 2, 4, 6, 8]
recipe: {name: tiny, image_size: 96, iterations: 340, batch_size: 2}
