"""Users' names, as parts of keys."""

import re

from noisekit.files import digest

MAX_LENGTH = 40
DIGEST_LENGTH = 6
STEM_LENGTH = MAX_LENGTH - len("-") - DIGEST_LENGTH


def slug(name: str) -> str:
    """A name that is safe as a key in a store, and as part of a Kubernetes name. Distinct names stay distinct."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    if plain == name and len(name) <= MAX_LENGTH:
        return name
    stem = plain[:STEM_LENGTH].rstrip("-") or "sweep"
    return f"{stem}-{digest(name)[:DIGEST_LENGTH]}"
