# Each target sets up what it needs in .venv. Needs Python 3.11 or newer and a C compiler.
PYTHON ?= python3
BIN := .venv/bin
BUILD_INPUTS := pyproject.toml setup.py $(wildcard src_ext/*)

.PHONY: demo test lint bench clean

demo: .venv/has-plot
	$(BIN)/python examples/demo.py

test: .venv/has-test
	$(BIN)/python -m pytest -n auto --dist loadfile $(ARGS)

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/has-bench
	$(BIN)/python -m pytest bench --benchmark-quiet $(ARGS)

clean:
	rm -rf .venv build *.egg-info fastml/_ext/*.so

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Installs fastml in place, with one extra, and builds its Cython modules.
.venv/has-%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	touch $@
