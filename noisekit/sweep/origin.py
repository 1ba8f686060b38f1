"""Which sweep file a plan or a workflow came from.

Names do not tell: most sweep files are called sweep.yaml, and a team shares one store.
"""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from noisekit import typed_yaml
from noisekit.datasets import ingest
from noisekit.datasets.schema import SPLITS, SplitSource
from noisekit.errors import NoisekitError
from noisekit.files import digest, read_input, sha256
from noisekit.sweep.schema import Sweep, other_files, read_document

BUILT_IN = "built-in"  # the project of noisekit's own sweeps, wherever they are installed


class Origin(msgspec.Struct, frozen=True):
    project: str  # a digest of where the file is
    file: str  # its folder and name, for messages
    text: str  # a digest of what it says
    data: str | None  # a digest of the local files that it names; None if they cannot be read
    overridden: bool = False  # by `--set`

    def owns(self, made_from: Origin) -> bool:
        """Whether something that was made from another origin is this file's too."""
        if self.text != made_from.text:
            return False
        if self.project == made_from.project:
            return self.data == made_from.data or None in (self.data, made_from.data)
        # The same file and data elsewhere: the project has been moved, or is a colleague's clone.
        return self.data is not None and self.data == made_from.data and not made_from.overridden


class Request(NamedTuple):
    """A sweep that is to be planned."""

    sweep: Sweep
    origin: Origin | None = None


def project_of(path: Path) -> str:
    """It goes by where the file is, whatever that now says."""
    return digest((path.parent.resolve() / path.name).as_uri())


def origin_of(path: Path, *, overridden: bool = False, built_in: bool = False) -> Origin:
    place = path.parent.resolve() / path.name
    try:
        data = digest(_local_contents(read_document(path)))
    except NoisekitError:
        data = None
    return Origin(
        project=BUILT_IN if built_in else project_of(path),
        file=path.stem if built_in else "/".join(place.as_uri().split("/")[-2:]),
        text=digest(repr(typed_yaml.read(path))),
        data=data,
        overridden=overridden,
    )


def _local_contents(document: dict[str, Any]) -> list[Any]:
    """Labels go by their content and images by their sizes, which tells projects apart without reading any image."""
    contents: list[Any] = [sha256(read_input(Path(holder[key]))) for holder, key in other_files(document)]
    dataset = document.get("dataset")
    for name in SPLITS:
        if not (isinstance(dataset, dict) and dataset.get(name)):
            continue
        source = typed_yaml.validate(SplitSource, dataset[name], name)
        if "://" not in f"{source.annotations} {source.images}":
            split = ingest.read_split(name, source, None)
            contents.append([split.file.labels.content_hash(), [image.entry.size for image in split.images]])
    return contents
