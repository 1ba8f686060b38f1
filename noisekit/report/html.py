"""Pages from templates. Whatever they are given is escaped."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import jinja2

from noisekit.analysis.finding import tolerance_words
from noisekit.report.charts import Chart


def render(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("noisekit.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"fixed": _fixed, "tolerance_words": tolerance_words}
    return environment.get_template(template).render(values).encode()


def _fixed(value: float | None, places: int = 3) -> str:
    if value is None:
        return "–"
    rounded = round(value, places) + 0  # adding 0 turns -0.0 into 0.0
    return f"{rounded:.{places}f}".replace("-", "−")


def chart_files(sections: Iterable[Iterable[Chart]]) -> dict[str, bytes]:
    return {f"{chart.name}.svg": chart.svg.encode() for section in sections for chart in section}


def short_path(path: str) -> str:
    """A page may be passed on, so it names a file by its own folder and no more."""
    return "/".join(PurePath(path).parts[-2:])
