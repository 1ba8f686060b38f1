"""Measure how much accuracy imprecise boxes and masks cost a detector. The verbs are in `noisekit.api`."""

__version__ = "0.1.0"
