"""Repairing noisy boxes with a small network (Bär et al. 2023), which leaves good boxes alone.

A network says how well the image supports each position of each edge: its *evidence*. `weighing` sets that
against how noisy the labels turn out to be. `recipes`, `trainer` and `weighing` load without torch.
"""
