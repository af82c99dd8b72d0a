# infra/setup.sh puts `wakeline` here, and uv on a machine that has none.
export PATH := $(CURDIR)/.tools/bin:$(PATH)
BIN := .venv/bin

.PHONY: demo test suite lint docs test-model test-engines test-recipes bench constraints setup test-setup agents-setup

# With the user's own PATH, so that the commands that it suggests work in their shell.
demo: setup
	@PATH="$${PATH#*:}" $(BIN)/wakeline demo

# Side by side, since mypy, apt-get and npm each keep at most one core busy.
test:
	@$(MAKE) --no-print-directory --jobs=3 lint suite

# Files run in their own order, which puts the slow ones first.
suite: agents-setup test-setup
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes the API's documents, the catalogue of events and the manual's tables from the code.
docs: setup
	$(BIN)/python -m wakeline.gateway.documents docs
	$(BIN)/python -m tests.manual.generated

# Needs a real model endpoint.
test-model: setup
	$(BIN)/pytest -m model

# Needs root, for a Docker engine of its own. ONLY takes a path, such as tests/engines/test_docker.py.
test-engines: agents-setup test-setup
	@sh tests/engines/setup.sh
	$(BIN)/pytest -m engines $(or $(ONLY),tests/engines)
	$(if $(ONLY),,$(BIN)/pytest -p tests.engines.containers tests/event_store)

# Installs Gemini CLI and opencode, and runs them as examples/agents.toml configures them.
test-recipes: agents-setup test-setup
	@sh tests/agents/setup.sh recipes
	$(BIN)/pytest -m recipes tests/agents

# Needs PyPI, an idle machine, and CLONES, a folder of real repositories. ONLY takes names, such as "steps start".
bench: setup
	$(BIN)/python -m tests.benchmarks $(ONLY)

# Brings constraints.txt in line with pyproject.toml. UPGRADE takes names, such as "litellm typer", or "all".
constraints:
	uv pip compile pyproject.toml --group dev --universal --python-version 3.11 --output-file constraints.txt \
		$(if $(filter all,$(UPGRADE)),--upgrade,$(UPGRADE:%=--upgrade-package %)) \
		--no-annotate --custom-compile-command 'make constraints' --quiet

setup:
	@sh infra/setup.sh

test-setup: setup
	@sh infra/setup.sh test

agents-setup:
	@sh tests/agents/setup.sh built-in
