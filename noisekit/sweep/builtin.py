"""The sweeps that ship with noisekit."""

from collections.abc import Iterable
from pathlib import Path

from noisekit import typed_yaml
from noisekit.errors import InputError, suggestion
from noisekit.storage.keys import slug
from noisekit.sweep.lookup import PLAN_KEY, Reference
from noisekit.sweep.origin import Request, origin_of
from noisekit.sweep.schema import Sweep, load_sweep


def builtin_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).with_name("builtin_sweeps").glob("*.yaml"))}


def _find_file(sweep: str | Path) -> Path:
    """A built-in sweep by its name, or else a sweep file by its path."""
    known = builtin_sweeps()
    path = known.get(sweep, Path(sweep)) if isinstance(sweep, str) else sweep
    if not path.is_file():
        raise InputError(f"{sweep} is neither a sweep file nor a built-in sweep. {suggestion(str(sweep), known)}")
    return path


def find_sweep(sweep: str | Path, overrides: Iterable[str] = ()) -> Sweep:
    return load_sweep(_find_file(sweep), overrides)


def find_request(sweep: str | Path, overrides: Iterable[str] = ()) -> Request:
    path = _find_file(sweep)
    changes = list(overrides)
    origin = origin_of(path, overridden=bool(changes), built_in=sweep in builtin_sweeps())
    return Request(load_sweep(path, changes), origin)


def is_file(sweep: str | Path) -> bool:
    """Whether a sweep is given by its file, which need not exist."""
    return Path(sweep).is_file() or Path(sweep).suffix in (".yaml", ".yml")


def find_reference(sweep: str | Path) -> Reference:
    """From a sweep's file, its name, or the key of one of its plans."""
    path = Path(sweep)
    if key := PLAN_KEY.fullmatch(str(sweep)):
        return Reference(key["slug"], plan_key=key[0])
    if is_file(sweep):
        name = typed_yaml.read(path).get("name") or path.stem
        return Reference(slug(str(name)), path, origin_of(path))
    return Reference(slug(str(sweep)))
