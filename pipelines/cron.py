"""Checking a schedule. The API server takes any text, and a bad schedule would then never fire."""

import re
import zoneinfo
from typing import NamedTuple

from noisekit.errors import InputError

SHORTHAND = r"@(yearly|annually|monthly|weekly|daily|midnight|hourly|every (\d+[hms])+)"
RANGE = r"(?:[*?]|(?P<first>\d+)(?:-(?P<last>\d+))?)(?:/[1-9]\d*)?"  # any value, one, or a range; and a step


class _Field(NamedTuple):
    low: int
    high: int
    words: str = ""  # for its values, from `low` on


MINUTE = _Field(0, 59)
HOUR = _Field(0, 23)
DAY = _Field(1, 31)
MONTH = _Field(1, 12, "jan feb mar apr may jun jul aug sep oct nov dec")
WEEKDAY = _Field(0, 6, "sun mon tue wed thu fri sat")
FIELDS = (MINUTE, HOUR, DAY, MONTH, WEEKDAY)


def check_schedule(cron: str, timezone: str) -> None:
    if timezone not in zoneinfo.available_timezones():
        raise InputError(f"--timezone: there is no {timezone!r}. Use a name such as UTC or Europe/Dublin.")
    if re.fullmatch(SHORTHAND, cron):
        return
    texts = cron.split()
    if len(texts) != len(FIELDS) or not all(map(_is_valid_field, texts, FIELDS, strict=True)):
        raise InputError(
            f"--cron: {cron!r} is no schedule. Give minute, hour, day, month and weekday (0-6): '0 2 * * 6'."
        )


def _is_valid_field(text: str, field: _Field) -> bool:
    for number, word in enumerate(field.words.split(), field.low):
        text = text.lower().replace(word, str(number))
    return all(_is_valid_range(part, field) for part in text.split(","))


def _is_valid_range(text: str, field: _Field) -> bool:
    match = re.fullmatch(RANGE, text)
    if not match:
        return False
    first = int(match["first"] or field.low)
    last = int(match["last"] or first)
    return field.low <= first <= last <= field.high
