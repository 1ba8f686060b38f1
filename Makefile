# Each target sets up what it needs. `make help` lists them.

PYTHON ?= python3
SWEEP ?= demo
ARGS ?=

BIN := .venv/bin
NOISEKIT := $(BIN)/noisekit
READY := .venv/.ready
export SWEEP

.DEFAULT_GOAL := help
.PHONY: help setup demo run test lint format pins

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

setup: $(READY) ## Install the pinned packages, and noisekit, into .venv

$(READY): requirements/dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	@echo 'Installing the pinned packages. With torch that is about 3 GB, once.'
	$(BIN)/pip install --quiet --no-deps --requirement requirements/dev.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

demo: $(READY) ## Run a real sweep on generated images, to a report
	$(NOISEKIT) run demo

run: $(READY) ## Run SWEEP on this machine; ARGS adds options
	$(NOISEKIT) run "$$SWEEP" $(ARGS)

test: $(READY) ## Run the tests, with real training and a real MinIO server
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

# The checkers need the package as it is installed, with pipelines/ inside noisekit/.
lint: $(READY) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint/noisekit && mkdir -p build/lint && cp -R noisekit build/lint/ && cp -R pipelines build/lint/noisekit/
	cd build/lint && ../../$(BIN)/mypy --config-file ../../pyproject.toml noisekit
	cd build/lint && ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

format: $(READY) ## Format the code
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

pins: $(READY) ## Rewrite requirements/ from pyproject.toml
	requirements/pin.sh $(ARGS)
