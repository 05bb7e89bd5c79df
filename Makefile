PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
VERSION := $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
PINS := $(wildcard constraints/py$(VERSION).txt)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check $(addprefix -c ,$(PINS))
PYTEST := $(BIN)/python -m pytest
# Stubs load only on a protobuf as new as their generator, so this is the oldest that we support.
GENERATOR := grpcio-tools==1.66.2

.PHONY: help run install dev test test-tools test-slow test-nodes test-gpu lint format stubs loadtest soak benchmark benchmark-gpu

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' Makefile | expand -t 15

run: install ## Serve the example model; ARGS takes more flags
	exec $(BIN)/glyphgate serve $(ARGS)

install: $(VENV)/.runtime ## Install what serving needs, without PyTorch

dev: $(VENV)/.dev ## Install everything, with PyTorch

test: dev ## Run the quick tests, which need only Python
	$(PYTEST) -q -n auto --maxprocesses 4 --dist worksteal -m "not (tools or long or slow)" $(ARGS)

test-tools: dev ## Run the longer ones, and those that need helm, Prometheus and others; see .ci/run
	$(PYTEST) -q -n 2 --dist worksteal -m "(tools or long) and not slow" $(ARGS)

test-slow: dev $(VENV)/.spark $(VENV)/.ray ## Run those that take minutes: the images, models from the hub, Spark and Ray
	$(PYTEST) -q -m slow $(ARGS)

test-nodes: dev .venv-nodes/.installed ## Run the chart on two emulated nodes, as root; see docs/deployment.md
	PATH="$(CURDIR)/.venv-nodes/bin:$$PATH" $(BIN)/python -m tests.nodes $(ARGS)

test-gpu: dev $(VENV)/.gpu ## Run those that need an NVIDIA GPU
	REQUIRE_GPU=1 $(PYTEST) -m gpu $(ARGS)

lint: dev ## Check the style and the types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: dev ## Mend the style
	$(BIN)/ruff check --fix --select I .
	$(BIN)/ruff format .

stubs: .venv-stubs/.installed ## Generate the gRPC stubs again; needs Python 3.12 or older
	.venv-stubs/bin/python protos/generate.py

loadtest: $(VENV)/.loadtest ## Run locust against a server that it starts
	$(BIN)/python -m loadtest.local $(ARGS)

soak: $(VENV)/.loadtest ## Overload a server for ten minutes
	$(BIN)/python -m loadtest.soak $(ARGS)

benchmark: dev ## Measure beside the release, Triton and MLServer, on the texts of CORPUS
	$(BIN)/python -m loadtest.benchmark $(CORPUS) $(ARGS)

benchmark-gpu: dev $(VENV)/.gpu ## Measure a GPU beside its host's CPU, on the texts of CORPUS
	$(BIN)/python -m loadtest.gpu $(CORPUS) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml $(PINS) | $(BIN)/python
	$(INSTALL) -e .
	touch $@

$(VENV)/.dev $(VENV)/.gpu $(VENV)/.loadtest $(VENV)/.spark $(VENV)/.ray: $(VENV)/.%: pyproject.toml $(PINS) | $(BIN)/python
	$(INSTALL) -e ".[$*]"
	touch $@ $(VENV)/.runtime

.venv-nodes/.installed:
	micromamba create --quiet --yes --override-channels -c conda-forge -p $(CURDIR)/.venv-nodes coredns etcd \
	    kubernetes-client kubernetes-helm kubernetes-node kubernetes-server postgresql
	touch $@

.venv-stubs/.installed:
	$(PYTHON) -m venv .venv-stubs
	.venv-stubs/bin/python -m pip install --quiet --disable-pip-version-check $(GENERATOR)
	touch $@
