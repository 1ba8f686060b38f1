"""A sweep's two arms, with and without refinement, side by side."""

from collections.abc import Mapping

import msgspec

from noisekit.analysis.curve import RunScores
from noisekit.analysis.refinement import ArmScores, Quality, Refinement, rows
from noisekit.storage import documents
from noisekit.sweep.plan import Run
from noisekit.sweep.results.scoring import Scorer
from noisekit.sweep.run_folder import RunFolder


class _Summary(msgspec.Struct):
    quality: Quality


def refinement(scorer: Scorer, results: Mapping[Run, RunScores], departures: list[str] | None) -> Refinement | None:
    """The two arms, side by side."""
    if not (own := scorer.plan.refining):
        return None
    arms: dict[str, list[ArmScores]] = {"noisy": [], "refined": []}
    for run, result in results.items():
        store, quality = scorer.dataset.store, None
        if run.arm == "refined":
            quality = documents.read(
                store, RunFolder(store, scorer.plan, run).key("refined/train.json"), _Summary
            ).quality
        arms[run.arm].append(ArmScores(result, scorer.voc_ap(run), quality))
    return Refinement(
        trusted_images=len(own.trusted), trusted_boxes=own.boxes, levels=rows(**arms), departures=departures
    )
