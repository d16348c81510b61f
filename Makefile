PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint check-install install

demo: install
	$(BIN)/geocount demo --overwrite

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

check-install: install
	$(BIN)/python .ci/check_install.py

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
