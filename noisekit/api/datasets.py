"""Building the papers' datasets."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from noisekit.api.edges import as_json
from noisekit.api.options import Argument, Json, KubeContext, Location, Namespace, Option, Store
from noisekit.progress import SILENT, Progress


def data(
    name: Annotated[str, Argument("coco-subset, cityscapes or voc2012.", "NAME")],
    sources: Annotated[
        Iterable[Location], Argument("The official folders or zip files, here or on S3.", "[SOURCE]...", repeats=True)
    ] = (),
    *,
    download: Annotated[bool, Option("Fetch what the sources lack of COCO.")] = False,
    downloads: Annotated[Location, Option("Where those files are kept.", "DIR")] = "noisekit-downloads",
    mirror: Annotated[str | None, Option("In place of images.cocodataset.org.", "URL")] = None,
    pod: Annotated[bool, Option("Build it in a pod, into the cluster's store.")] = False,
    store: Store = None,
    namespace: Namespace = None,
    context: KubeContext = None,
    progress: Progress = SILENT,
) -> Json:
    """Build one of the papers' datasets into the store, or with --namespace the cluster's.

    With `pod`, a workflow does it, and this returns that workflow's name.
    """
    from noisekit.api.plans import may_be_here
    from noisekit.datasets import official
    from noisekit.storage.store import open_store
    from noisekit.sweep import activity

    locations = list(map(str, sources))
    official.check_request(name, locations, download)
    if pod or not may_be_here(store, namespace, context):
        from noisekit.pipelines.cluster import Cluster
        from noisekit.pipelines.submit import submit_data

        cluster = Cluster(namespace, context)
        if pod:
            return as_json(submit_data(name, locations, download, mirror, cluster))
        opened = cluster.settings.open_store()
    else:
        opened = open_store(store)
    fetching = official.Downloads(Path(downloads), mirror or official.COCO_URL, progress) if download else None
    with activity.planning(opened):
        return as_json(official.describe(name, official.build(name, locations, opened, fetching)))
