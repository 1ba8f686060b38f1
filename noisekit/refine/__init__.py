"""Repairing noisy labels with a network that learns from a few trusted ones. `contract` says what a refiner does."""

from typing import Literal

RecipeName = Literal["tiny", "paper"]
