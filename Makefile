PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench chart crash soak api compiled

demo: .venv/ready
	$(BIN)/haul demo

test: compiled
	$(BIN)/pytest -n 4 --dist loadfile $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# `make bench ONLY="cold delta"` runs some of the suites in bench/suites.
bench: compiled
	$(BIN)/python -m bench $(ONLY)

chart: .venv/ready
	$(BIN)/python -m bench.chart

crash: compiled
	CRASH_ROUNDS=200 $(BIN)/pytest tests/service/test_crashes.py

soak: compiled
	$(BIN)/python -m bench.soak 600

# Run after changing an operation.
api: .venv/ready
	$(BIN)/python -m daemon.api.openapi
	$(BIN)/python -m daemon.api.reference docs/tools.md

# As an installed haul is. With PYTHONDONTWRITEBYTECODE set, every process would compile the source again.
compiled: .venv/ready
	$(BIN)/python -m compileall -q daemon devices transfer

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
