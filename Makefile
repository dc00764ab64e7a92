PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-real

demo: .venv/installed
	$(BIN)/aghe demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

test-real: .venv/installed
	$(BIN)/pytest -m real_data

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
