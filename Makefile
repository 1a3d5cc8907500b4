PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint bench figures docs samples clean

demo: .venv/installed
	@mkdir -p build
	$(BIN)/mmf factorize sample_data/karate.mtx --as normalized-laplacian -L 20 -o build/karate.h5
	$(BIN)/mmf reconstruct build/karate.h5 --against sample_data/karate.mtx

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench ARGS="orders my.mtx" runs one section on your own files.
bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

# make figures NETWORK=edges.txt uses your network in place of a generated one.
figures: .venv/installed
	$(BIN)/python -m benchmarks.figures docs/figures $(NETWORK)

docs: .venv/installed
	$(BIN)/python docs/reference.py > docs/commands.md

samples: .venv/installed
	$(BIN)/python sample_data/make.py

clean:
	rm -rf .venv build

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@ .venv/installed
