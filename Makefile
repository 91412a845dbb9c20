# Needs only Python 3.11+ and make. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
# The release that the tests and the figures in docs/benchmarks.md were made with.
TORCH ?= torch==2.13.0

.PHONY: run test lint builtin screenshots benchmark

run: .venv/for-running
	@if [ -t 0 ] && [ -t 1 ]; then $(BIN)/punica-evals; else $(BIN)/punica-evals run; fi

test: .venv/for-developing
	$(BIN)/python -m compileall -q punica_evals_tui  # many tests start the command, which is quicker so
	$(BIN)/pytest -q -n 3 --dist loadgroup

lint: .venv/for-developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

builtin: .venv/for-running
	$(BIN)/python -m punica_evals_tui.builtin.prompts > .venv/builtin.json
	mv .venv/builtin.json punica_evals_tui/builtin/builtin.json

screenshots: .venv/for-developing
	$(BIN)/python screenshots/make.py

benchmark: .venv/for-developing
	$(BIN)/python -m benchmarks $(PARTS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/for-running: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check '$(TORCH)' -e '.[local]' >&2
	@touch $@

.venv/for-developing: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check '$(TORCH)' -e '.[local,dask,mcp,dev]' >&2
	@touch $@ .venv/for-running
