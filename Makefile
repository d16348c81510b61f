PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint check-install install qgis-plugin bench train-tasselnetv4 train-lwdnet-wheat train-lwdnet-base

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

qgis-plugin:
	mkdir -p dist && $(PYTHON) -m zipfile -c dist/geocount-qgis.zip qgis_plugin/geocount_qgis

bench: install .venv-peers/installed
	$(BIN)/python benchmarks/speed $(PARTS)

# The peers run on the same torch as geocount.
.venv-peers/installed: | install
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet torchgeo geo-inference \
		"torch==$$($(BIN)/python -c 'import torch; print(torch.__version__.split("+")[0])')"
	touch $@

train-lwdnet-base: install
	$(BIN)/geocount train models/lwdnet-base/recipe.toml --overwrite

train-tasselnetv4: install
	$(BIN)/geocount train models/tasselnetv4/recipe.toml --overwrite

train-lwdnet-wheat: install models/lwdnet-wheat/stage-2.safetensors
	$(BIN)/geocount train models/lwdnet-wheat/recipe.toml --overwrite

models/lwdnet-wheat/stage-2.safetensors: models/lwdnet-wheat/stage-1.safetensors
models/lwdnet-wheat/stage-%.safetensors: models/lwdnet-wheat/stage-%.toml | install
	$(BIN)/geocount train $< --overwrite

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
