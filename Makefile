# Each target sets up what it needs. `make help` lists them.

PYTHON ?= python3
SWEEP ?= demo
OVERLAY ?= local
OUT ?= model
ARGS ?=

BIN := .venv/bin
NOISEKIT := $(BIN)/noisekit
LIGHT := .venv/.light
READY := .venv/.ready
SETTINGS = k8s/overlays/$(OVERLAY)/cluster.yaml
NAMESPACE ?= $(or $(shell sed -n 's/^namespace: *\([a-z0-9-]*\).*/\1/p' $(SETTINGS)),noisekit)
EITHER = NOISEKIT_NAMESPACE=$(NAMESPACE) $(NOISEKIT)
ENGINE ?= $(or $(notdir $(shell command -v docker || command -v podman || command -v buildah)),docker)
PLATFORM ?= $(shell $(NOISEKIT) render $(SETTINGS) --platform)
TAG ?= $(shell $(BIN)/python images/tag.py $(PLATFORM))
IMAGE ?= $(shell $(NOISEKIT) render $(SETTINGS) --tag $(TAG))
export SWEEP CRON OUT

.DEFAULT_GOAL := help
.PHONY: help setup demo run submit schedule estimate status stop logs report list prune export \
	image push cluster-up deploy s3-keys render test test-cluster test-installed test-image bench bench-gpu lint format pins

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

setup: $(READY) ## Install the pinned packages, and noisekit, into .venv

# Enough for everything but training and the tests.
$(LIGHT): requirements/base.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Needs Python 3.15 or later: make PYTHON=python3.15")'
	@echo 'Installing noisekit into .venv' >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --no-deps --requirement requirements/base.txt >&2
	@$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable . >&2
	@touch $@

$(READY): $(LIGHT) requirements/dev.txt
	@echo 'Installing torch, MMDetection and the test tools: about 3 GB, once' >&2
	@$(BIN)/pip install --quiet --no-deps --requirement requirements/dev.txt >&2
	@touch $@

demo: $(READY) ## Run a real sweep on generated images, to a report
	$(NOISEKIT) run demo

run: $(READY) ## Run SWEEP on this machine; ARGS adds options, here and below
	$(NOISEKIT) run "$$SWEEP" $(ARGS)

submit: $(LIGHT) ## Run SWEEP on the cluster
logs: $(LIGHT) ## Print its pods' logs
report: $(LIGHT) ## Fetch its report
submit logs report:
	@$(NOISEKIT) $@ "$$SWEEP" --namespace $(NAMESPACE) $(ARGS)

# These find a sweep or a store on this machine too.
estimate: $(if $(findstring --pod,$(ARGS)),$(LIGHT),$(READY)) ## Say what SWEEP will take here, or with ARGS=--pod there
status: $(LIGHT) ## Show how SWEEP is going, here or there
stop: $(LIGHT) ## End it, with its checkpoints saved
estimate status stop:
	@$(EITHER) $@ "$$SWEEP" $(ARGS)

list: $(LIGHT) ## Show the store's sweeps
prune: $(LIGHT) ## Show what no sweep refers to, or with ARGS=--yes delete it
list prune:
	@$(EITHER) $@ $(ARGS)

export: $(READY) ## Write SWEEP's clean model into OUT, for stock MMDetection
	@$(EITHER) export "$$SWEEP" "$$OUT" $(ARGS)

schedule: $(LIGHT) ## Rerun SWEEP with one more seed at each CRON, by default weekly
	@$(NOISEKIT) schedule "$$SWEEP" --namespace $(NAMESPACE) $(if $(CRON),--cron "$$CRON") $(ARGS)

image: $(LIGHT) ## Build OVERLAY's image, for its nodes' architecture, with docker, podman or buildah
	$(ENGINE) build $(if $(filter buildah,$(ENGINE)),--layers) --platform $(PLATFORM) --file images/Dockerfile --tag $(IMAGE) $(ARGS) .

push: image ## Push it to its registry, or load a localhost/ image into the kind cluster
	images/push.sh $(ENGINE) $(IMAGE)

cluster-up: ## Make a kind cluster with Argo Workflows
	k8s/cluster-up.sh

deploy: $(LIGHT) ## Install OVERLAY onto kubectl's current cluster
	@PATH="$$PWD/$(BIN):$$PATH" k8s/deploy.sh $(OVERLAY) --tag $(TAG) $(ARGS)

s3-keys: ## Print the local overlay's S3 keys, for: eval "$(make -s s3-keys)"
	@kubectl --namespace $(NAMESPACE) get secret noisekit-s3 --output \
		go-template='unset AWS_SESSION_TOKEN{{range $$key, $$value := .data}}; export {{$$key}}={{base64decode $$value}}{{end}}'

render: $(LIGHT) ## Rewrite each overlay's rendered/ from its cluster.yaml
	for overlay in k8s/overlays/*; do $(NOISEKIT) render $$overlay/cluster.yaml $$overlay/rendered $(ARGS) || exit; done

test: $(READY) ## Run the tests, with real training and a real S3 server
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

test-cluster: $(READY) ## Test on a real API server, scheduler and Argo controller (Linux)
	$(BIN)/python -m tests.cluster.launch $(ARGS)

test-installed: $(READY) ## Install the wheel with pip's newest packages, and run every verb from there (Linux)
	$(BIN)/python -m tests.installed.launch $(ARGS)

test-image: $(READY) ## Build the image with buildah, and train in it (Debian, as root)
	$(BIN)/pytest tests/image $(ARGS)

bench: $(READY) ## Time noisekit beside its peers; ARGS names some, such as `scale` or `parity`
	$(BIN)/python -m benchmarks $(ARGS)

bench-gpu: $(READY) ## The parity tests and the training benchmark, which use a GPU where there is one
	$(BIN)/pytest tests/trainers/test_parity.py tests/trainers/test_batched_step.py
	$(BIN)/python -m benchmarks training

# The checkers need the package as it is installed, with pipelines/ inside noisekit/.
lint: $(READY) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint/noisekit && mkdir -p build/lint && cp -R noisekit build/lint/ && cp -R pipelines build/lint/noisekit/
	cd build/lint && ../../$(BIN)/mypy --config-file ../../pyproject.toml noisekit ../../images ../../benchmarks
	cd build/lint && ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

format: $(READY) ## Format the code
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

pins: $(READY) ## Rewrite requirements/ from pyproject.toml
	requirements/pin.sh $(ARGS)
