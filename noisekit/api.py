"""The command line's verbs, for Python. Each returns what its command prints with `--json`.

They raise `noisekit.errors.InputError` where the input is wrong, and log repairs to the `noisekit` logger.
Each imports only what it needs, so that the command line starts quickly.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from noisekit.analysis import KEEP
from noisekit.analysis.audit import MIN_IOU
from noisekit.errors import InputError
from noisekit.sweep import CHECKPOINT_SECONDS, MAX_SEEDS

if TYPE_CHECKING:
    from noisekit.data.coco import CocoFile
    from noisekit.data.formats import Format
    from noisekit.data.pictures import ExifRule
    from noisekit.evaluate import Scores
    from noisekit.pipelines.status import Status
    from noisekit.pipelines.submit import Submission
    from noisekit.sweep.attempt import Context
    from noisekit.sweep.check import Checked
    from noisekit.sweep.local import Watcher
    from noisekit.sweep.summary import Preview, Summary

DOWNLOADS = "noisekit-downloads"

log = logging.getLogger("noisekit")


def run(
    sweep: str | Path,
    *,
    store: str | Path | None = None,
    overrides: Iterable[str] = (),
    jobs: int | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    watcher: Watcher | None = None,
) -> Summary:
    """Train what the store lacks, then fit and report. Runs that failed are listed under `missing`."""
    from noisekit.pipelines.builtin import find_sweep
    from noisekit.store import open_store
    from noisekit.sweep import local

    found = find_sweep(sweep, overrides)
    return local.run_here(found, open_store(store), jobs, checkpoint_seconds, watcher or local.Watcher())


def dry_run(sweep: str | Path, *, store: str | Path | None = None, overrides: Iterable[str] = ()) -> Preview:
    """Check a sweep and its data, and list its runs and what each still needs. Writes nothing."""
    from noisekit.pipelines.builtin import find_sweep
    from noisekit.store import open_store
    from noisekit.sweep import local

    return local.preview(*local.plan_here(find_sweep(sweep, overrides), open_store(store), write=False))


def submit(
    sweep: str | Path,
    *,
    overrides: Iterable[str] = (),
    namespace: str | None = None,
    context: str | None = None,
    dry_run: bool = False,
) -> Submission:
    """Check a sweep, upload what the cluster's store lacks, and start its workflow."""
    from noisekit.pipelines import builtin, cluster, submit

    return submit.submit(builtin.find_sweep(sweep, overrides), cluster.Cluster(namespace, context), dry_run=dry_run)


def schedule(
    sweep: str | Path,
    cron: str,
    *,
    timezone: str = "UTC",
    max_seeds: int = MAX_SEEDS,
    overrides: Iterable[str] = (),
    namespace: str | None = None,
    context: str | None = None,
    dry_run: bool = False,
) -> Submission:
    """Rerun a sweep on a schedule, with one more seed each time. Replaces the sweep's earlier schedule."""
    from noisekit.pipelines import builtin, cluster, submit

    found = builtin.find_sweep(sweep, overrides)
    return submit.schedule(found, cluster.Cluster(namespace, context), cron, timezone, max_seeds, dry_run=dry_run)


def unschedule(sweep: str | Path, *, namespace: str | None = None, context: str | None = None) -> None:
    from noisekit.pipelines import builtin, cluster

    cluster.Cluster(namespace, context).delete_cron_workflow(builtin.find_slug(sweep))


def status(sweep: str | Path, *, namespace: str | None = None, context: str | None = None) -> Status:
    """Each step of the sweep's latest workflow."""
    from noisekit.pipelines import builtin, cluster, status

    reached = cluster.Cluster(namespace, context)
    return status.status(reached, status.latest_workflow(reached, builtin.find_slug(sweep)))


def wait(
    workflow: str,
    *,
    timeout: float | None = None,
    observe: Callable[[Status], None] = lambda status: None,
    namespace: str | None = None,
    context: str | None = None,
) -> Status:
    """Wait for the workflow that `submit` named to end."""
    from noisekit.pipelines import cluster, status

    return status.wait(cluster.Cluster(namespace, context), workflow, timeout, observe)


def logs(
    sweep: str | Path,
    *,
    step: str | None = None,
    follow: bool = False,
    namespace: str | None = None,
    context: str | None = None,
) -> Iterator[tuple[str, str]]:
    """Pairs of a step and a line, from the pods of the sweep's latest workflow."""
    from noisekit.pipelines import builtin, cluster, status

    reached = cluster.Cluster(namespace, context)
    return status.logs(reached, status.latest_workflow(reached, builtin.find_slug(sweep)), step, follow=follow)


def report(
    sweep: str | Path,
    *,
    out: str | Path | None = None,
    store: str | Path | None = None,
    namespace: str | None = None,
    context: str | None = None,
) -> Summary:
    """Write the report of a sweep's latest plan, as it now stands, into a local folder."""
    from noisekit.pipelines import builtin, stores
    from noisekit.sweep.aggregate import aggregate

    slug = builtin.find_slug(sweep)
    summary, files = aggregate(*stores.find_plan(slug, store, namespace, context), write=False)
    summary["report"] = _write_page(files, out or f"noisekit-reports/{slug}")
    return summary


def compare(
    sweeps: Iterable[str | Path],
    *,
    out: str | Path | None = None,
    store: str | Path | None = None,
    namespace: str | None = None,
    context: str | None = None,
) -> dict[str, Any]:
    """Write one page with the latest results of several sweeps."""
    from noisekit.pipelines import builtin, stores
    from noisekit.sweep.compare import compare

    slugs = list(map(builtin.find_slug, sweeps))
    table, files = compare([stores.find_plan(slug, store, namespace, context) for slug in slugs])
    return table | {"report": _write_page(files, out or f"noisekit-reports/{'+'.join(slugs)[:200]}")}


def _write_page(files: dict[str, bytes], folder: str | Path, inputs: Iterable[Path] = ()) -> str:
    from noisekit.files import writing_output

    for name, content in files.items():
        with writing_output(Path(folder, name.removeprefix("report/")), *inputs) as file:
            file.write(content)
    return str(Path(folder, "index.html").absolute())


def data(
    name: str,
    sources: Iterable[str | Path] = (),
    *,
    download: bool = False,
    downloads: str | Path = DOWNLOADS,
    mirror: str | None = None,
    pod: bool = False,
    store: str | Path | None = None,
    namespace: str | None = None,
    context: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """Build one of the papers' datasets into a store: the cluster's, if a namespace or a context is named.

    With `pod`, a workflow does it, and this returns that workflow's name.
    """
    from noisekit.store import open_store
    from noisekit.sweep import official

    locations = list(map(str, sources))
    official.check_request(name, locations, download)
    if pod or ((namespace or context) and not store):
        from noisekit.pipelines import cluster, submit

        reached = cluster.Cluster(namespace, context)
        if pod:
            return submit.submit_data(name, locations, download, mirror, reached)
        opened = reached.settings.open_store()
    else:
        opened = open_store(store)
    fetching = official.Downloads(Path(downloads), mirror or official.COCO_URL, progress) if download else None
    return official.describe(name, official.build(name, locations, opened, fetching))


def check(
    annotations: str | Path, *, images: str | Path | None = None, format: Format | None = None, exif: ExifRule = "auto"
) -> Checked:
    """What annotations hold, what was repaired, and what is wrong. With `images`, each of those is checked too."""
    from noisekit.sources import read_labels
    from noisekit.sweep.check import check

    return check(read_labels(annotations, images, format), images, exif)


def convert(
    source: str | Path, target: str | Path, *, images: str | Path | None = None, format: Format | None = None
) -> dict[str, Any]:
    """Write annotations of any format that noisekit reads as a clean COCO file."""
    from noisekit.data.clean import clean_coco
    from noisekit.files import writing_output

    file = _read(source, images, format)
    with writing_output(Path(target), Path(source), Path(file.name)) as output:
        output.write(clean_coco(file))
    return {"images": len(file.labels.images), "objects": len(file.labels), "repairs": file.repairs}


def noise(
    source: str | Path,
    target: str | Path,
    *,
    noise: str,
    level: float,
    seed: int = 0,
    audit: str | Path | None = None,
    annotators: Iterable[Mapping[str, Any]] = (),
) -> dict[str, Any]:
    """Write a noised copy of a COCO file, with its order, ids and extra keys.

    `replay` takes an `audit`, and `mix` may take `annotators`, each with a noise, a level and a share.
    """
    from noisekit.data.coco import Edit, rewrite_coco
    from noisekit.files import writing_output
    from noisekit.noise import Draws, make_noise, noised_chunks

    chosen = make_noise(noise, level, _noise_options(noise, audit, annotators))
    file = _read(source)
    if chosen.changes == ("segmentation",) and not file.labels.is_segmented:
        raise InputError(f"{noise} noise changes only masks, and {source} has none.")
    done = {"objects": len(file.records), "noised": 0, "left_out": 0}

    def counted(edit: Edit) -> Edit:
        done["noised"] += len(edit.before)
        done["left_out"] += len(edit.before) - len(edit.after)
        return edit

    # Exports often list a parent class that has no objects, and no annotator would choose that.
    labels = file.labels.with_used_classes() if "category_id" in chosen.changes else file.labels
    with writing_output(Path(target), Path(source), Path(file.name)) as output:
        rewrite_coco(file, map(counted, noised_chunks(chosen, labels, Draws(seed))), output)
    return done


def _noise_options(noise: str, audit: str | Path | None, annotators: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    from noisekit.noise.replay import read_errors

    if audit and noise != "replay":
        raise InputError("Only replay noise takes an audit.")
    options = {"errors": audit and read_errors(Path(audit)), "annotators": list(annotators)}
    return {name: value for name, value in options.items() if value}


def eval(truth: str | Path, results: str | Path) -> Scores:
    """COCO's scores for a results file."""
    from noisekit.data.detections import read_results
    from noisekit.evaluate import score

    file = _read_truth(truth)
    return score(file.labels, read_results(Path(results), file))


def forecast(
    truth: str | Path,
    results: str | Path,
    *,
    noise: str,
    levels: Iterable[float],
    anchors: Mapping[float, str | Path] | None = None,
    keep: float = KEEP,
    audit: str | Path | None = None,
    annotators: Iterable[Mapping[str, Any]] = (),
    out: str | Path | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """AP against noise, from a clean model's results. `anchors` are results of models trained at other levels."""
    from noisekit.standalone.forecast import forecast

    options, paths = (
        _noise_options(noise, audit, annotators),
        {float(at): Path(path) for at, path in (anchors or {}).items()},
    )
    wanted = [float(level) + 0 for level in levels]
    summary, files = forecast(_read_truth(truth), Path(results), noise, options, wanted, paths, keep, progress)
    return summary | {"report": _write_page(files, out or _own_folder(f"forecast-{noise}", files["forecast.csv"]))}


def audit(
    reference: str | Path,
    other: str | Path,
    *,
    images: str | Path | None = None,
    spec: str | Path | None = None,
    sweep: str | Path | None = None,
    results: str | Path | None = None,
    truth: str | Path | None = None,
    min_iou: float = MIN_IOU,
    exif: ExifRule = "auto",
    out: str | Path | None = None,
    store: str | Path | None = None,
    namespace: str | None = None,
    context: str | None = None,
) -> dict[str, Any]:
    """How `other` differs from `reference`, on the images that both list.

    With a finished `sweep`, or a model's `results` on `truth` (by default the reference), also what that costs.
    """
    from noisekit.data.detections import read_results
    from noisekit.standalone import audit

    if (sweep and results) or (truth and not results):
        raise InputError("For the cost, give either a sweep, or results and if need be their truth.")
    sheet, model, found = audit.read_sheet(Path(spec)) if spec else None, None, None
    first, second = _read(reference, images), _read(other, images)
    if results:
        test = _read_truth(truth or reference)
        model = test.labels, read_results(Path(results), test)
    if sweep:
        from noisekit.pipelines import builtin, stores

        found = stores.find_plan(builtin.find_slug(sweep), store, namespace, context)
    summary, files = audit.audit(
        first, second, min_iou=min_iou, images=images, exif=exif, spec=sheet, model=model, sweep=found
    )
    inputs = [Path(each) for each in (reference, other, spec, results, truth) if each]
    return summary | {"report": _write_page(files, out or _own_folder("audit", files["audit.json"]), inputs)}


def refine_train(
    clean: str | Path,
    model: str | Path,
    *,
    images: str | Path | None = None,
    exif: ExifRule = "auto",
    control: Context | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train a refiner on trusted boxes. `options` are those of a sweep's `refine`, such as `recipe` and `passes`."""
    from noisekit.refine.recipes import RefinerOptions
    from noisekit.sources import usual_images
    from noisekit.standalone import refine
    from noisekit.sweep import attempt, typed_yaml

    chosen, folder = typed_yaml.validate(RefinerOptions, options, "refine"), images or usual_images(str(clean))
    return refine.train(_read(clean, images), Path(model), folder, exif, chosen, control or attempt.Context())


def refine_apply(
    model: str | Path,
    source: str | Path,
    target: str | Path,
    *,
    images: str | Path | None = None,
    weigh: bool = True,
    exif: ExifRule = "auto",
    out: str | Path | None = None,
    control: Context | None = None,
) -> dict[str, Any]:
    """Write a copy of `source` with corrected boxes. Without `weigh`, good boxes are moved too, as in the paper."""
    from noisekit.files import require_output
    from noisekit.sources import usual_images
    from noisekit.standalone import refine
    from noisekit.sweep.attempt import Context

    require_output(Path(target), Path(source), Path(model))
    page, folder = out or Path(target).with_name(f"{Path(target).stem}-report"), images or usual_images(str(source))
    require_output(Path(page, "index.html"))
    refine.require_refiner(Path(model))
    file = _read(source, images)
    summary, files = refine.apply(Path(model), file, Path(target), folder, exif, weigh, control or Context())
    return summary | {"report": _write_page(files, page)}


def _own_folder(name: str, content: bytes) -> str:
    """One that no other result would be written to."""
    from noisekit.files import sha256

    return f"noisekit-reports/{name}-{sha256(content)[:8]}"


def _read_truth(path: str | Path) -> CocoFile:
    file = _read(path)
    if file.labels.crowd.all():
        raise InputError(f"{path}: there are no objects to score against.")
    return file


def _read(path: str | Path, images: str | Path | None = None, format: Format | None = None) -> CocoFile:
    from noisekit.sources import read_labels

    file = read_labels(path, images, format)
    for what, count in file.repairs.items():
        log.warning("%s: %s: %d", path, what, count)
    return file
