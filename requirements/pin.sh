#!/bin/sh
# Rewrites the pinned sets from pyproject.toml. Pins that still fit are kept, unless you pass --upgrade.
set -eu
cd "$(dirname "$0")/.."
# mmengine asks for the OpenCV that needs a display; the headless build takes its place.
pin() {
    printf 'opencv-python-headless\nsetuptools\n' |
        .venv/bin/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header \
            --no-emit-package opencv-python pyproject.toml - --extra train "$@" >/dev/null
}
pin --output-file requirements/run.txt "$@"
pin --output-file requirements/dev.txt --extra dev --constraint requirements/run.txt "$@"
