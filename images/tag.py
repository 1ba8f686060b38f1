"""Prints the image's tag: the version, and a hash of all that goes into the image. So a tag never changes meaning."""

from pathlib import Path

from noisekit import __version__
from noisekit.files import digest, sha256

ROOT = Path(__file__).parents[1]
SOURCES = ("images/Dockerfile", "requirements/run.txt", "pyproject.toml", "noisekit/**/*", "pipelines/**/*")

if __name__ == "__main__":
    files = [path for source in SOURCES for path in ROOT.glob(source) if path.is_file() and path.suffix != ".pyc"]
    hashes = {str(path.relative_to(ROOT)): sha256(path.read_bytes()) for path in files}
    print(f"{__version__}-{digest(hashes)[:10]}")
