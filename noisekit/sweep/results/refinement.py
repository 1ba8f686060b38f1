"""A sweep's two arms, with and without refinement, side by side."""

from collections.abc import Mapping

import msgspec

from noisekit.analysis.curve import RunScores
from noisekit.analysis.refinement import ArmScores, Quality, Refinement, refinement_rows
from noisekit.storage import documents
from noisekit.sweep.plan import Run
from noisekit.sweep.results.scoring import Scorer
from noisekit.sweep.run_folder import RunFolder


class _RefinedLabels(msgspec.Struct):
    """The part of a run's stored labels that the report needs."""

    quality: Quality


def refinement(scorer: Scorer, results: Mapping[Run, RunScores], departures: list[str] | None) -> Refinement | None:
    refining = scorer.plan.refining
    if not refining:
        return None
    noisy = []
    refined = []
    for run, result in results.items():
        if run.arm == "refined":
            refined.append(ArmScores(result, scorer.voc_ap(run), _quality(scorer, run)))
        else:
            noisy.append(ArmScores(result, scorer.voc_ap(run)))
    return Refinement(
        trusted_images=len(refining.trusted),
        trusted_boxes=refining.boxes,
        levels=refinement_rows(noisy, refined),
        departures=departures,
    )


def _quality(scorer: Scorer, run: Run) -> Quality:
    store = scorer.dataset.store
    key = RunFolder(store, scorer.plan, run).key("refined/train.json")
    return documents.read(store, key, _RefinedLabels).quality
