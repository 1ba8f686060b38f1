"""COCO scores."""

from noisekit.evaluate.coco import MAX_DETECTIONS, VERSION, score
from noisekit.evaluate.scores import KINDS, KindScores, Scores

__all__ = ["KINDS", "MAX_DETECTIONS", "VERSION", "KindScores", "Scores", "score"]
