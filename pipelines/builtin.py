"""The sweeps that ship with noisekit."""

from collections.abc import Iterable
from pathlib import Path

from noisekit.errors import InputError, suggestion
from noisekit.sweep import typed_yaml
from noisekit.sweep.schema import Sweep, load_sweep, slug


def builtin_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).with_name("sweeps").glob("*.yaml"))}


def find_sweep(sweep: str | Path, overrides: Iterable[str] = ()) -> Sweep:
    """A built-in sweep by its name, or else a sweep file by its path."""
    known = builtin_sweeps()
    path = known.get(sweep, Path(sweep)) if isinstance(sweep, str) else sweep
    if not path.is_file():
        raise InputError(f"{sweep} is neither a sweep file nor a built-in sweep. {suggestion(str(sweep), known)}")
    return load_sweep(path, overrides)


def find_slug(sweep: str | Path) -> str:
    """What a sweep is filed under, from its file or just its name."""
    path = Path(sweep)
    is_file = path.is_file() or path.suffix in (".yaml", ".yml")
    return slug(str(typed_yaml.read(path).get("name") or path.stem) if is_file else str(sweep))
