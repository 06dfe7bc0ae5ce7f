PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench crash soak api

demo: .venv/ready
	$(BIN)/haul demo

test: .venv/ready
	$(BIN)/pytest -n 4 --dist loadfile $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# `make bench ONLY="push pull"` runs some of the suites in bench/suites.
bench: .venv/ready
	$(BIN)/python -m bench $(ONLY)

crash: .venv/ready
	CRASH_ROUNDS=200 $(BIN)/pytest tests/service/test_crashes.py

soak: .venv/ready
	$(BIN)/python -m bench.soak 600

# Run after changing an operation.
api: .venv/ready
	$(BIN)/python -m daemon.api.openapi
	$(BIN)/python -m daemon.api.reference docs/tools.md

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
