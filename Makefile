# Each target installs what it needs, into .venv and .venv-sam. It takes Python 3.11 or later.

PYTHON ?= python3
ARGS ?=

BIN := .venv/bin
SAM := SAM_CLI_TELEMETRY=0 .venv-sam/bin/sam
INSTALL := -m pip install -qq --disable-pip-version-check --no-compile --no-deps
COMPILE := $(BIN)/uv pip compile --quiet --no-header --no-annotate
ANYWHERE := --universal --python-version 3.11 --fork-strategy fewest

.PHONY: help install demo test test-raid soak bench lint format build deploy requirements

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' Makefile

install: .venv/.demo ## Put the dunnage command in .venv/bin

demo: .venv/.demo ## Run the functions against a simulated account and cluster
	@$(BIN)/dunnage demo $(ARGS)

test: .venv/.dev .venv-sam/.sam ## Run the tests, with a real control plane and a real build
	$(BIN)/pytest -m "not raid" --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

test-raid: .venv/.dev ## Build the RAID0 array on a real kernel (Debian, amd64)
	@sh tests/raid/install.sh
	$(BIN)/pytest -m raid tests/raid $(ARGS)

soak: .venv/.dev ## Run the fault simulation at length
	$(BIN)/python -m tests.simulation.soak $(ARGS)

bench: .venv/.dev ## Run the benchmarks
	$(BIN)/python -m benchmarks.packing --chart docs/packing.svg
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.cliffs
	$(BIN)/python -m benchmarks.reading
	$(BIN)/python -m benchmarks.latency --parts steady burst never-quiet
	$(BIN)/python -m benchmarks.churn
	$(BIN)/python -m benchmarks.consolidation --guided --real-scheduler
	$(BIN)/python -m benchmarks.hold_wait
	$(BIN)/python -m benchmarks.savings
	$(BIN)/python -m benchmarks.cost
	$(BIN)/python -m benchmarks.cold_start

lint: .venv/.dev ## Check style, types, imports, shell scripts and the template
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck .ci/run tests/raid/*.sh layers/core/*.sh layers/core/dunnage/bootstrap/*.sh
	$(BIN)/cfn-lint template.yaml

format: .venv/.dev ## Format the code and sort its imports
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

build: .venv-sam/.sam ## Build the functions and their layer, without Docker
	$(SAM) build

deploy: build ## Deploy the stack. A live one keeps its parameters
	SAM_CLI_TELEMETRY=0 .venv-sam/bin/python scripts/deploy.py .venv-sam/bin/sam $(ARGS)

requirements: .venv/.dev ## Pin the dependencies again; ARGS=--upgrade takes newer ones
	$(COMPILE) $(ANYWHERE) $(ARGS) pyproject.toml --extra dev -o requirements/dev.txt
	$(COMPILE) $(ANYWHERE) pyproject.toml --extra demo -c requirements/dev.txt \
		-o requirements/demo.txt
	$(COMPILE) $(ANYWHERE) $(ARGS) requirements/sam.in -o requirements/sam.txt
	$(COMPILE) --python-version 3.13 --python-platform aarch64-manylinux_2_28 \
		layers/core/requirements.in -c requirements/dev.txt -o layers/core/requirements.txt \
		$(addprefix --no-emit-package ,$(shell grep -v '^#' layers/core/unused.txt))

.venv/pyvenv.cfg .venv-sam/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Dunnage needs Python 3.11 or later. Name one with PYTHON=..." >&2; exit 1; }
	$(PYTHON) -m venv $(@D) || { rm -f $@; exit 1; }

.venv/.demo .venv/.dev: .venv/.%: requirements/%.txt pyproject.toml | .venv/pyvenv.cfg
	@echo "Installing $< into .venv"
	@$(BIN)/python $(INSTALL) -r $< --editable .
	@touch $@

# The SAM CLI pins its own boto3, pydantic and cfn-lint, so it lives apart.
.venv-sam/.sam: requirements/sam.txt | .venv-sam/pyvenv.cfg
	@echo "Installing $< into .venv-sam"
	@.venv-sam/bin/python $(INSTALL) -r $<
	@touch $@
