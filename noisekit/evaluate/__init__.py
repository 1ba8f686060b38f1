"""COCO scores."""

from noisekit.evaluate.coco import VERSION, score
from noisekit.evaluate.scores import KINDS, KindScores, Scores

__all__ = ["KINDS", "VERSION", "KindScores", "Scores", "score"]
