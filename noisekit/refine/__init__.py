"""Repairing noisy boxes with a small network (Bär et al. 2023), which leaves good boxes alone.

A network says how well the picture supports each position of each edge: its *evidence*. `weighing` sets that
against how noisy the labels turn out to be. This module, `recipes` and `weighing` load without torch.
"""

VERSION = 1  # raise it when the same recipe and seed give other boxes: it is part of a refiner's digest
