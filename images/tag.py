"""Usage: tag.py PLATFORM

Prints the image's tag: the version, a hash of all that goes into the image, and its architecture. So a tag never
changes meaning.
"""

import sys
from pathlib import Path

from noisekit import __version__
from noisekit.files import digest, sha256

ROOT = Path(__file__).parents[1]
SOURCES = ("images/Dockerfile", "requirements/run.txt", "pyproject.toml", "noisekit/**/*", "pipelines/**/*")

if __name__ == "__main__":
    files = [path for source in SOURCES for path in ROOT.glob(source) if path.is_file() and path.suffix != ".pyc"]
    hashes = {str(path.relative_to(ROOT)): sha256(path.read_bytes()) for path in files}
    _, _, architecture = sys.argv[1].partition("/")
    print(f"{__version__}-{digest(hashes)[:10]}-{architecture}")
