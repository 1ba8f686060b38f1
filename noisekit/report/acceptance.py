"""The acceptance sheet's two files."""

import msgspec

from noisekit.analysis.audit.acceptance.sheet import Sheet
from noisekit.report.html import render


def sheet_files(sheet: Sheet | None, *, illustrative: bool = False) -> dict[str, bytes]:
    if sheet is None:
        return {}
    return {
        "acceptance.json": msgspec.json.format(msgspec.json.encode(sheet)) + b"\n",
        "acceptance.html": render("acceptance.html", sheet=sheet, illustrative=illustrative),
    }
