PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check
PYTEST := pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
MINIMUM := $(VENV)-minimum

# Python compiles the few modules that are imported far sooner than pip compiles them all.
unexport PYTHONDONTWRITEBYTECODE

# The workers fill the cores already, and idle BLAS threads spin.
pytest test-minimum: export OPENBLAS_NUM_THREADS = 1

.PHONY: demo test lint pytest test-all test-minimum docs bench

demo: $(VENV)/.installed
	@$(BIN)/coembed demo $(if $(DATA),"$(DATA)")

test: lint pytest

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: $(VENV)/.installed-dev
	$(BIN)/$(PYTEST)

test-all: PYTEST += --all
test-all: test

# Every "name>=version" of pyproject.toml becomes "name==version".
test-minimum:
	$(PYTHON) -m venv $(MINIMUM)
	grep -oE '"[a-z-]+>=[0-9.]+"' pyproject.toml | tr -d '"' | sed 's/>=/==/' > $(MINIMUM)/pins.txt
	$(MINIMUM)/bin/pip install --quiet --constraint $(MINIMUM)/pins.txt --editable ".[test]"
	NUMBA_CACHE_DIR=$(MINIMUM)/numba $(MINIMUM)/bin/$(PYTEST)

docs: $(VENV)/.installed-docs
	$(BIN)/mkdocs build --strict
	@echo "Open build/site/index.html"

bench: $(VENV)/.installed-bench
	$(if $(DATA),,$(error Give the data folder, as in: make bench DATA=folder))
	$(BIN)/python -m benchmarks "$(DATA)" $(if $(ONLY),--only $(ONLY))

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

# uv takes a quarter of pip's time, but does not read pip's settings, which some networks need.
$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) uv && $(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[$*]" \
		|| $(INSTALL) --no-compile --editable ".[$*]"
	@touch $@
