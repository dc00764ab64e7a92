PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo reference test test-lowest test-real test-recbole

demo: .venv/installed
	$(BIN)/aghe demo

reference: .venv/installed
	$(BIN)/python docs/reference.py

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/python -m compileall -q aghe
	$(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist worksteal

test-lowest: .venv-lowest/installed
	.venv-lowest/bin/pytest

test-real: .venv/installed .venv-postgres/installed
	POSTGRES_BIN=$(CURDIR)/.venv-postgres/bin $(BIN)/pytest -m real_data

test-recbole: .venv/installed .venv-recbole/installed
	TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1 RECBOLE_PYTHON=$(CURDIR)/.venv-recbole/bin/python $(BIN)/pytest -m real_data -k recbole

# The oldest version of each dependency that pyproject.toml allows.
.venv-lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --editable ".[test]"
	touch $@

.venv-postgres/installed:
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv-postgres --channel conda-forge postgresql pgvector
	touch $@

# RecBole needs numpy 1, and loads its own checkpoint as a pickle.
.venv-recbole/installed:
	$(PYTHON) -m venv .venv-recbole
	.venv-recbole/bin/pip install --quiet recbole==1.2.1 torch==2.13.0 "numpy<2" "pandas<3" "setuptools<80" kmeans-pytorch
	touch $@

# For benchmarks/sasrec.py. RecTools needs numpy 1 too.
.venv-rectools/installed:
	$(PYTHON) -m venv .venv-rectools
	.venv-rectools/bin/pip install --quiet "rectools[torch]==0.19.0" torch==2.13.0
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
