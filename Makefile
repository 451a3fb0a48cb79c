# Each target sets up what it needs in .venv. Needs Python 3.11 or newer and a C compiler.
PYTHON ?= python3
BIN := .venv/bin
BUILD_INPUTS := pyproject.toml setup.py $(wildcard src_ext/*)
CYTHON_TESTS := $(wildcard tests/test_perceptron*.py) tests/test_structured.py tests/test_factorization.py

# Packages are installed without bytecode, which is quick; Python must then keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-checked lint bench clean

demo: .venv/has-plot
	$(BIN)/python examples/demo.py

test: .venv/has-test
	$(BIN)/python -m pytest -n auto --dist loadfile $(ARGS)

# The Cython modules' tests, on a copy of the package that is built with bounds checks.
test-checked: .venv/has-test
	$(BIN)/python -m pip install --quiet --upgrade setuptools Cython
	rm -rf build/checked && mkdir -p build/checked
	cp -Rp fastml src_ext tests $(wildcard *.toml *.py README.md LICENSE) build/checked
	cd build/checked && export FASTML_BOUNDS_CHECKS=1 \
	    && ../../$(BIN)/python setup.py --quiet build_ext --inplace --force \
	    && ../../$(BIN)/python -m pytest -n auto $(CYTHON_TESTS)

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
