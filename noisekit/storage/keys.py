"""Users' names, as parts of keys."""

import re

from noisekit.files import digest


def slug(name: str) -> str:
    """A name that is safe as a key in a store, and as part of a Kubernetes name. Distinct names stay distinct."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return name if plain == name and len(name) <= 40 else f"{plain[:33].rstrip('-') or 'sweep'}-{digest(name)[:6]}"
