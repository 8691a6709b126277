# Needs make, and a Python that .ci/usable_python.py accepts. `make` lists the targets.
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11 python3.14; do \
	$$p .ci/usable_python.py >/dev/null 2>&1 && echo $$p && break; done)
BIN := .venv/bin
LOCK := constraints.txt
DEV := .venv/.installed
PLAIN := .venv/.installed-plain
POSTGRES := .venv/postgres/bin/postgres
AGENTS := .venv/agents
CONDA := $(firstword $(shell for p in micromamba mamba conda; do command -v $$p || true; done))

.DEFAULT_GOAL := help
.PHONY: help install dev postgres check test lint types types-windows demo eval bench stress agents typescript lock clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' Makefile

install: $(if $(wildcard $(DEV)),$(DEV),$(PLAIN)) ## Create .venv with the locked versions; the command is .venv/bin/treering

dev: $(DEV) ## Add to .venv every extra, torch among them, and the tools for checks and measurements

$(BIN)/python:
	@$(or $(PYTHON),python3) .ci/usable_python.py
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

$(PLAIN): pyproject.toml $(LOCK) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint $(LOCK) --editable .
	@touch $@

$(DEV): pyproject.toml $(LOCK) | $(BIN)/python
	$(BIN)/python .ci/install_torch.py $(LOCK)
	$(BIN)/python -m pip install --quiet --constraint $(LOCK) --editable '.[dev,langgraph,openai-agents,postgres,torch]'
	@touch $@

$(POSTGRES): | $(BIN)/python
	@test -n "$(CONDA)" || { echo "This needs micromamba, mamba or conda. Or install PostgreSQL and pgvector yourself."; exit 1; }
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/.venv/postgres --override-channels --channel conda-forge postgresql pgvector

postgres: $(POSTGRES) ## Put PostgreSQL and pgvector from conda-forge in .venv, for the tests and measurements

check: lint ## Lint, then run the quick tests, which need no model, PostgreSQL or browser (ARGS go to pytest)
	$(BIN)/python -m pytest --quick --quiet --numprocesses 2 --dist loadfile $(ARGS)

test: dev ## Run every test, with the real model (ARGS go to pytest)
	@$(MAKE) --no-print-directory --silent postgres || echo "Without a PostgreSQL, the tests that need one are skipped."
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: dev ## Check style, formatting, types and the imports between layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	@$(MAKE) --no-print-directory --jobs 2 types types-windows

types:
	$(BIN)/mypy --strict treering

# The measuring tools are for Linux, so only the service and what it imports are checked.
types-windows:
	$(BIN)/mypy --strict --platform win32 --cache-dir .mypy_cache/win32 treering/service

demo: install ## Load a small example into a scratch folder and print a pack
	$(BIN)/treering demo

eval: dev ## Measure retrieval quality (ARGS=--help lists the options)
	$(BIN)/python -m treering.eval $(ARGS)

bench: dev ## Measure speed and memory (ARGS=--help lists the options)
	$(BIN)/python -m treering.eval.bench $(ARGS)

stress: dev ## Kill, starve and damage a scratch service, and count what survives (ARGS=--help lists the options)
	$(BIN)/python -m treering.eval.stress $(ARGS)

$(AGENTS)/node: | $(BIN)/python
	@test -n "$(CONDA)" || { echo "This needs micromamba, mamba or conda. Or link $@ to an install of Node 24."; exit 1; }
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/$@ --override-channels --channel conda-forge nodejs=24

agents: install | $(AGENTS)/node ## Install the real agents (2.3 GB), and run each against a mock model (ARGS names some)
	$(BIN)/python -m treering.eval.agents --folder $(AGENTS) $(ARGS)

typescript: install ## Regenerate the TypeScript client's types, pack it, and test the tarball against a service (needs Node)
	cd typescript && npm ci --silent --no-audit
	$(BIN)/python typescript/generate.py
	cd typescript && npm run --silent check && PATH="$(CURDIR)/$(BIN):$$PATH" npm test --silent

lock: dev ## Write the versions in .venv to constraints.txt
	$(BIN)/python .ci/lock.py > $(LOCK).new && mv $(LOCK).new $(LOCK)

clean: ## Remove .venv, build products and the checkers' caches
	rm -rf .venv build dist *.egg-info .mypy_cache .ruff_cache .pytest_cache .hypothesis .import_linter_cache
	find . -name __pycache__ -type d -prune -exec rm -rf {} +
