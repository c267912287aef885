PYTHON ?= python3
TORCH ?= torch==2.13.0
# The index of PyTorch's CPU builds, which spares a Linux machine without an NVIDIA GPU gigabytes of CUDA.
TORCH_INDEX ?=
BIN := .venv/bin

.PHONY: install demo test lint format notebooks bench

install: .venv/.installed

demo: install
	$(BIN)/textcontrast train data/helpdesk.csv --out models/helpdesk --overwrite

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

notebooks: .venv/.dev
	$(BIN)/jupyter nbconvert --execute --to html --output-dir build/notebooks notebooks/*.ipynb

bench: .venv/.dev
	$(BIN)/python benchmarks/features.py $(FLAGS)

.venv/.torch:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX)) $(TORCH)
	touch $@

.venv/.installed: pyproject.toml .venv/.torch
	$(BIN)/pip install -e ".[serve]"
	touch $@

.venv/.dev: pyproject.toml .venv/.torch
	$(BIN)/pip install -e ".[dev]"
	touch $@ .venv/.installed
