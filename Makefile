PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test bounds lint bench figures docs samples clean

demo: .venv/installed
	@mkdir -p build
	$(BIN)/mmf factorize sample_data/karate.mtx --as normalized-laplacian -L 20 -o build/karate.h5
	$(BIN)/mmf reconstruct build/karate.h5 --against sample_data/karate.mtx

test: .venv/installed-dev
	$(BIN)/pytest

# Compiled code checks no bounds, so the tests that run in this process are run once more with checks.
bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(CURDIR)/build/checked \
		$(BIN)/pytest --ignore tests/test_processes.py --ignore tests/test_docs.py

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
