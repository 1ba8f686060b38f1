"""Two annotation passes, compared."""

from pathlib import Path
from typing import Annotated

from noisekit.analysis.audit import MIN_IOU
from noisekit.api.edges import as_json, read_labels, read_truth
from noisekit.api.options import (
    Argument,
    Exif,
    Force,
    Images,
    Json,
    KubeContext,
    Location,
    Namespace,
    Option,
    Out,
    Store,
)
from noisekit.api.pages import check_page, fresh_folder, write_page
from noisekit.errors import InputError


def audit(
    reference: Annotated[Location, Argument("The reference: an expert's pass, or a peer's.", "A.json")],
    other: Annotated[Location, Argument("The pass to audit.", "B.json")],
    *,
    images: Images = None,
    spec: Annotated[Location | None, Option("Answer pass, fail or inconclusive.", "acceptance.json")] = None,
    second_reference: Annotated[
        Location | None, Option("Another careful pass. What it disagrees with A.json on is allowed for.", "FILE")
    ] = None,
    only_sheet_classes: Annotated[
        bool, Option("Leave classes that the sheet does not name out of the verdict.")
    ] = False,
    sweep: Annotated[Location | None, Option("A finished sweep, for what the errors cost.")] = None,
    results: Annotated[Location | None, Option("Or a clean model's COCO results.", "FILE")] = None,
    truth: Annotated[Location | None, Option("Their test labels. [default: A.json]", "FILE")] = None,
    min_iou: Annotated[float, Option("For two boxes to be one object.")] = MIN_IOU,
    exif: Exif = "auto",
    out: Out = None,
    force: Force = False,
    store: Store = None,
    namespace: Namespace = None,
    context: KubeContext = None,
) -> Json:
    """Measure how two annotation passes over the same images differ.

    With a finished `sweep`, or a model's `results`, also what that costs.
    """
    from noisekit.analysis.audit import cost
    from noisekit.analysis.audit.acceptance.ledger import ledger_of
    from noisekit.analysis.audit.acceptance.second_reference import require_independent, second_reference_ledger
    from noisekit.analysis.audit.acceptance.sheet import read_sheet
    from noisekit.analysis.audit.acceptance.verdict import judge
    from noisekit.analysis.audit.pairs import compare_passes
    from noisekit.analysis.audit.summary import summarise
    from noisekit.data.detections import read_results
    from noisekit.outputs import Outputs
    from noisekit.report.audit import audit_files, worst_objects
    from noisekit.storage.sources import image_paths, open_images

    if (sweep and results) or (truth and not results):
        raise InputError("For the cost, give either a sweep, or results and if need be their truth.")
    if not 0 < min_iou <= 1:
        raise InputError(f"The least IoU of a pair is {min_iou:g}. Give one above 0, and at most 1.")
    if (second_reference or only_sheet_classes) and not spec:
        raise InputError("--second-reference and --only-sheet-classes are for the verdict. Give a sheet with --spec.")
    if second_reference and Path(second_reference).resolve() == Path(other).resolve():
        raise InputError(f"{other} cannot be its own second reference, as it would always pass. Give another pass.")
    sheet = read_sheet(Path(spec)) if spec else None
    first = read_labels(reference, images)
    second = read_labels(other, images)
    outputs = Outputs(*first.read_from, *second.read_from, spec, results, sweep, force=force)
    if images:
        outputs.protect(image_paths(images, first.labels))

    normal = None
    if second_reference:
        peer = read_labels(second_reference, images)
        outputs.protect(peer.read_from)
        require_independent(peer, second, first)
        normal = second_reference_ledger(compare_passes(first, peer, min_iou), peer.name)

    costing = None
    if results:
        test = read_truth(truth or reference, results)
        outputs.protect(test.read_from)
        costing = cost.by_model(test.labels, read_results(Path(results), test))
    check_page(outputs, "audit", out)
    if sweep:
        from noisekit.api.plans import find_plan
        from noisekit.sweep.results import audit_cost

        costing = audit_cost.by_sweep(*find_plan(sweep, store, namespace, context))

    comparison = compare_passes(first, second, min_iou)
    shown = worst_objects(comparison)
    shown_images = [each.image for gallery in shown.values() for each in gallery]
    photographs = None
    if images:
        photographs = open_images(comparison.matched.first, shown_images, first.name, images, exif)

    verdict = None
    if sheet:
        ledger = ledger_of(comparison)
        verdict = judge(sheet, ledger.of_classes(sheet.classes) if only_sheet_classes else ledger, normal)
    summary, errors = summarise(comparison, verdict, costing)
    files = audit_files(summary, errors, comparison, shown, photographs, (first.name, second.name))
    folder = out or fresh_folder("audit", files["audit.json"])
    return as_json(summary, report=write_page(outputs, "audit", folder, files))
