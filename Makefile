# nutpie and h5py have no builds for Python 3.15 yet.
PYTHON ?= python3.14
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint calibrate bench docs examples notebooks

demo: $(VENV)/installed-test
	$(BIN)/bayesbar demo

test: $(VENV)/installed-test
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

calibrate: $(VENV)/installed-test
	$(BIN)/pytest -m calibration -n 2 -rP

bench: $(VENV)/installed-bench
	$(BIN)/python benchmarks/run.py

docs: $(VENV)/installed-docs
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --write-all --conf-dir docs . site

examples: $(VENV)/installed-test $(VENV)/installed-docs
	$(BIN)/pytest -m docs -n 2 --durations 0 tests/test_docs.py

notebooks: $(VENV)/installed-docs
	$(BIN)/python models/refresh.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null || \
		{ echo "bayesbar needs Python 3.14, and $(PYTHON) is older or missing: run make with PYTHON=path/to/python3.14" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra of pyproject.toml, so that a target installs only what it needs.
$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	@touch $@
