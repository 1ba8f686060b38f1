#!/bin/sh
# Rewrites the pinned sets from pyproject.toml. Pins that still fit are kept, unless you pass --upgrade.
set -eu
cd "$(dirname "$0")/.."
# mmengine asks for the OpenCV that needs a display; the headless build takes its place.
pin() {
    extras=$1 && shift
    echo "$extras" | tr ' ' '\n' |
        .venv/bin/uv pip compile --quiet --universal --python-version 3.15 --no-annotate --no-header \
            --no-emit-package opencv-python pyproject.toml - "$@" >/dev/null
}
pin 'setuptools opencv-python-headless' --extra train --extra dev --output-file requirements/dev.txt "$@"
pin 'setuptools opencv-python-headless' --extra train --constraint requirements/dev.txt --output-file requirements/run.txt
pin setuptools --constraint requirements/dev.txt --output-file requirements/base.txt
