# infra/setup.sh puts `wakeline` here, and uv on a machine that has none.
export PATH := $(CURDIR)/.tools/bin:$(PATH)
BIN := .venv/bin

.PHONY: demo test lint test-model test-engines bench setup test-setup

demo: setup
	@$(BIN)/wakeline demo

# Files run in their own order, which puts the slow ones first.
test: test-setup lint
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs a real model endpoint.
test-model: setup
	$(BIN)/pytest -m model

# Needs root, for a Docker engine of its own. ONLY takes a path, such as tests/engines/test_docker.py.
test-engines: test-setup
	@sh tests/engines/setup.sh
	$(BIN)/pytest -m engines $(or $(ONLY),tests/engines)

# Needs PyPI, and a machine that is doing nothing else. ONLY takes names, such as "steps start".
bench: setup
	$(BIN)/python -m tests.benchmarks $(ONLY)

setup:
	@sh infra/setup.sh

test-setup:
	@sh infra/setup.sh test
